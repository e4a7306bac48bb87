"""Ways to turn one iteration's matches into pose and shape, chosen by name."""

from typing import Protocol

from ...catalogue import Catalogue
from ...geometry.transforms import Array
from ..prior import Prior
from ..solver import Observations


class Update(Protocol):
    def __call__(self, prior: Prior, seen: Observations, points: Array) -> Array:
        """The most probable (n, d) points, given that they now lie at `points`."""


CATALOGUE: Catalogue[Update] = Catalogue(
    "update",
    __name__,
    linear="linear:linear",
    alternating="alternating:alternating",
    marquardt="marquardt:marquardt",
)
