"""The active shape model's iterations, over all of a model's structures."""

from collections.abc import Iterator, Mapping

from ..appearance import Evidence
from ..geometry.mesh import Mesh
from ..shape.deform import Deformable


def search(
    shapes: Mapping[str, Deformable],
    evidence: Mapping[str, Evidence],
    starts: Mapping[str, Mesh] | None = None,
) -> Iterator[dict[str, Mesh]]:
    """Yield every structure's mesh after each iteration, coarse to fine, in the model's frame.

    Each structure has its own posterior, so one that can't be seen does not drag the others.
    """
    runs = [
        shapes[name].steps(seen.observe, seen.stages, seen.voxel_mm, (starts or {}).get(name))
        for name, seen in evidence.items()
    ]
    for meshes in zip(*runs, strict=True):
        yield dict(zip(evidence, meshes, strict=True))


def iterations(evidence: Mapping[str, Evidence]) -> int:
    """How many times `search` yields."""
    return 1 + sum(stage.iterations for stage in next(iter(evidence.values())).stages)
