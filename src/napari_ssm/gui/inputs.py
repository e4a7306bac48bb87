"""Layers and controls as the library's shapes and cohorts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from magicgui.widgets import FileEdit, LineEdit
from napari.layers import Image, Labels, Layer, Surface

from ..correspondence.shapes import Shapes, shapes_of
from ..errors import SsmError
from ..geometry.mesh import Mesh
from ..geometry.volume import Structure
from ..io.cohort import Case, Cohort, numbered_structures
from ..progress import Progress
from . import space


def is_shape(layer: Layer, *kinds: type[Layer]) -> bool:
    """Whether a layer is of these kinds, and not one that the plugin draws only to help."""
    return isinstance(layer, kinds) and not space.kept(layer, "helper")


def folder_in(control: FileEdit) -> Path | None:
    return control.value if control.line_edit.value.strip() not in ("", ".") else None


def names_in(control: LineEdit) -> list[str]:
    return [name.strip() for name in control.value.split(",") if name.strip()]


def meshes_in(layer: Surface, layers: Sequence[Layer]) -> Mapping[str, Mesh]:
    """A fit's layer has its structures by name; any other is one shape."""
    return space.kept(layer, "meshes") or {"shape": space.mesh_of(layer, layers)}


def cohort_in(labels: Sequence[Labels], layers: Sequence[Layer], with_scans: bool) -> Cohort:
    """One case for each Labels layer. Its scan is the Image layer that its name starts with."""
    cases = []
    for layer in labels:
        if with_scans:
            scans = [x for x in layers if isinstance(x, Image) and layer.name.startswith(x.name)]
            if not scans:
                raise SsmError(
                    f"{layer.name}: name it after its scan's layer, as in 'scan labels'."
                )
            scan = space.volume_of(max(scans, key=lambda x: len(x.name)), layers)
            cases.append(Case(layer.name, space.labels_of(layer, layers), scan))
        else:
            cases.append(Case(layer.name, space.labels_as_shown(layer, layers)))
    listed = space.kept(labels[0], "structures")
    structures = (
        {s.number: s for s in listed} if listed else numbered_structures(cases[0].read_labels())
    )
    return Cohort(tuple(cases), structures)


def shapes_in(
    chosen: Sequence[Layer], layers: Sequence[Layer], names: Sequence[str], progress: Progress
) -> tuple[Shapes, list[Structure]]:
    if all(isinstance(layer, Labels) for layer in chosen):
        cohort = cohort_in(chosen, layers, with_scans=False).only(names)
        return shapes_of(cohort, progress), list(cohort.structures.values())
    if not all(isinstance(layer, Surface) for layer in chosen):
        raise SsmError("Select either Surface layers or Labels layers, not some of each.")
    cases = {layer.name: meshes_in(layer, layers) for layer in chosen}
    wanted = list(names) or list(cases[chosen[0].name])
    for case, meshes in cases.items():
        if missing := [name for name in wanted if name not in meshes]:
            raise SsmError(f"{case}: has no surface for {missing[0]}.")
    shapes = Shapes(
        {case: {name: meshes[name] for name in wanted} for case, meshes in cases.items()}
    )
    return shapes, [Structure(name, number) for number, name in enumerate(wanted, 1)]
