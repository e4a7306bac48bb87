"""A small network that gives each structure's probability, run by onnxruntime."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np
from numba import njit

from ...cores import cores
from ...errors import SsmError
from ...geometry.transforms import MIRROR, Array, apply
from ...geometry.volume import Grid, Volume
from ...progress import Progress
from .. import Lesson
from ..field import FAR_OUTSIDE, FieldEvidence
from ..scene import EMPTY, Example
from .inputs import along_voxels, network_grid, with_coordinates
from .regularisation import REGULARISATIONS

_STEPS, _ADAPTING_STEPS = 3000, 800
_SHARE_BEFORE_MEASURING = 0.7


@njit(nogil=True, cache=True)
def _to_margins(logits: Array) -> None:
    """Subtract from each of (classes, voxels) logits the best of the other classes.

    Neighbours then share their zero level, without a gap or an overlap.
    """
    first = np.full(logits.shape[1], -np.inf, np.float32)
    second = first.copy()
    for row in logits:
        for n in range(len(row)):
            second[n] = max(second[n], min(first[n], row[n]))
            first[n] = max(first[n], row[n])
    for row in logits:
        for n in range(len(row)):
            row[n] = max(row[n] - (second[n] if row[n] == first[n] else first[n]), FAR_OUTSIDE)


def _as_seen(lesson: Lesson, grid: Grid) -> Sequence[Example]:
    """The examples as `evidence` will show them to the network."""
    if lesson.symmetric:
        return lesson.examples
    return [e.moved(np.linalg.inv(along_voxels(e.scan, grid.spacing[0]))) for e in lesson.examples]


@dataclass(frozen=True, eq=False)
class Learned:
    """An ONNX network, the grid in the frame that it runs on, and the structures it knows.

    For a symmetric model it knows the left side, and is run again on the mirrored scan. Any
    other model turns its grid onto the scan's voxels, having no midline to keep to.
    """

    name: ClassVar[str] = "learned"
    network: bytes
    grid: Grid
    structures: tuple[str, ...]

    @classmethod
    def check_can_train(cls) -> None:
        if not all(map(find_spec, ("torch", "onnx", "onnxscript"))):
            raise SsmError(
                "Training the learned appearance needs the train extra (pip install '.[train]' "
                "in the project's folder). Or choose --appearance mahalanobis."
            )

    @classmethod
    def train(cls, lesson: Lesson, progress: Progress) -> Iterator[Learned]:
        grid = network_grid(lesson.examples, lesson.symmetric, lesson.options.fluid)
        if not lesson.symmetric:
            grid = network_grid(_as_seen(lesson, grid), False, lesson.options.fluid)
        return cls(b"", grid, tuple(lesson.faces)).continued(lesson, progress)

    def continued(self, lesson: Lesson, progress: Progress) -> Iterator[Learned]:
        """Like `train`, but starting from this network's weights."""
        from .network import to_onnx
        from .patches import Patches
        from .trainer import Trainer

        options = lesson.options
        steps = options.steps or (_ADAPTING_STEPS if self.network else _STEPS)
        strength = REGULARISATIONS[options.regularisation]
        patches = Patches(_as_seen(lesson, self.grid), self.grid, options.fluid, strength)
        trainer = Trainer(patches, steps, options.seed, self.network)
        for until, among in (
            (round(_SHARE_BEFORE_MEASURING * steps), lesson.first),
            (steps, range(len(lesson.examples))),
        ):
            file = lesson.checkpoint and lesson.checkpoint.with_suffix(f".{until}")
            trainer.run(until, among, file, progress)
            yield replace(self, network=to_onnx(trainer.average.cpu(), self.grid.shape))
            trainer.average.to(trainer.device)

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        settings.enable_cpu_mem_arena = False
        settings.log_severity_level = 3
        return onnxruntime.InferenceSession(self.network, settings, ["CPUExecutionProvider"])

    def evidence(self, scan: Volume, twins: Mapping[str, str]) -> dict[str, FieldEvidence]:
        session = self._session

        def margins(grid: Grid) -> Array:
            inputs = with_coordinates(scan.resampled(grid, EMPTY).data, (0, 0, 0), grid.shape)
            logits = session.run(None, {"scan": inputs[None]})[0][0]
            _to_margins(logits.reshape(len(logits), -1))
            return logits[1:]

        grids = [self.grid, self.grid.moved(MIRROR)]
        if not twins:
            grids = [self.grid.moved(along_voxels(scan, self.grid.spacing[0]))]
        with ThreadPoolExecutor(min(len(grids), cores())) as pool:
            sides = list(pool.map(margins, grids))
        fields = {}
        for n, name in enumerate(self.structures):
            fields[name] = Volume(sides[0][n], grids[0].affine)
            if twins.get(name) == name:  # each side's own half, joined at the midline
                half = int(np.ceil(apply(self.grid.inverse, np.zeros(3))[0]))
                both = np.concatenate([sides[0][n, :half], sides[1][n, half - 1 :: -1]])
                fields[name] = Volume(both, self.grid.affine)
            elif twins:
                fields[twins[name]] = Volume(sides[1][n], grids[1].affine)
        return {name: FieldEvidence(field) for name, field in fields.items()}

    def state(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "shape": list(self.grid.shape),
            "affine": self.grid.affine,
            "structures": list(self.structures),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Learned:
        grid = Grid(tuple(state["shape"]), state["affine"])
        return cls(state["network"], grid, tuple(state["structures"]))
