"""The iterations that take a model's structures from a start to the borders in a scan."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest

from ..appearance import Evidence
from ..geometry.mesh import Mesh
from ..options import SearchOptions
from ..shape.deform import Deformable, Step


def search(
    shapes: Mapping[str, Deformable],
    evidence: Mapping[str, Evidence],
    options: SearchOptions,
    starts: Mapping[str, Mesh] | None = None,
) -> Iterator[dict[str, Step]]:
    """Yield every structure's latest step after each iteration, coarse to fine, in the frame.

    Each structure has its own posterior, so one that can't be seen does not drag the others.
    """
    runs = [
        shapes[name].steps(
            seen.observe, seen.stages, seen.voxel_mm, (starts or {}).get(name), options
        )
        for name, seen in evidence.items()
    ]
    latest: dict[str, Step] = {}
    for steps in zip_longest(*runs):
        latest |= {name: step for name, step in zip(evidence, steps, strict=True) if step}
        yield dict(latest)


def iterations(evidence: Mapping[str, Evidence]) -> int:
    """How many times `search` yields, if it stops by count."""
    return sum(stage.iterations for stage in next(iter(evidence.values())).stages)
