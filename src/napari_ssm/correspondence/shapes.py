"""A cohort's surfaces, with the cases that can't be used set aside by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..errors import SsmError
from ..geometry.mesh import Mesh
from ..geometry.surfacing import label_surface
from ..geometry.transforms import Array
from ..geometry.volume import LabelMap, Structure, occupied_box
from ..io.cohort import Cohort
from ..progress import Progress, counted, silent
from ..registration.symmetry import swapped_sides
from ..shape.model import hand_of

_SIZE_FACTOR = 15.0


@dataclass(frozen=True, eq=False)
class Shapes:
    """Each case's surface for each structure.

    Attributes
    ----------
    voxel_mm : the size of the detail that the surfaces hold; 0 if they did not come from labels.
    skipped : why each case that was left out can't be used.
    landmarks : optional (m, 3) points of each case, in the same order in all.
    """

    cases: Mapping[str, Mapping[str, Mesh]]
    voxel_mm: float = 0.0
    skipped: Mapping[str, str] = field(default_factory=dict)
    landmarks: Mapping[str, Array] = field(default_factory=dict)

    @property
    def correspond(self) -> bool:
        """Whether each structure already has the same faces in every case."""
        first = next(iter(self.cases.values()))
        return not self.voxel_mm and all(
            hand_of(mesh, first[name].faces)
            for case in self.cases.values()
            for name, mesh in case.items()
        )


def surfaces_of(labels: LabelMap, structures: Mapping[int, Structure]) -> dict[str, Mesh]:
    """The surface of every structure in a label map."""
    labels = labels.cropped(occupied_box(np.isin(labels.data, list(structures), kind="table")))
    surfaces = {}
    for value, structure in structures.items():
        try:
            surfaces[structure.name] = label_surface(labels, value)
        except SsmError as error:
            raise SsmError(f"{error} It stands for {structure.name}.") from error
    return surfaces


def shapes_of(cohort: Cohort, progress: Progress = silent) -> Shapes:
    cases, voxels, skipped = {}, [], {}
    for case in counted(cohort.cases, "Surfacing the labels", progress):
        try:
            labels = case.read_labels()
            cases[case.name] = surfaces_of(labels, cohort.structures)
            voxels.append(labels.grid.spacing.min())
        except SsmError as error:
            skipped[case.name] = str(error)
    skipped |= _unlike_the_rest(cases)
    usable = {name: surfaces for name, surfaces in cases.items() if name not in skipped}
    if not usable:
        raise SsmError(f"No case can be used. {next(iter(skipped.values()), 'None was given.')}")
    return Shapes(usable, float(np.median(voxels)), skipped)


def _unlike_the_rest(cases: Mapping[str, Mapping[str, Mesh]]) -> dict[str, str]:
    """Cases with a wildly sized structure, or with left and right swapped."""
    odd = {case: cause for case, surfaces in cases.items() if (cause := swapped_sides(surfaces))}
    for name in next(iter(cases.values()), ()):
        usual = np.median([surfaces[name].volume for surfaces in cases.values()])
        for case, surfaces in cases.items():
            volume = surfaces[name].volume
            if len(cases) > 2 and not 1 / _SIZE_FACTOR < volume / usual < _SIZE_FACTOR:
                odd[case] = f"{name} is {volume:.0f} mm³, where the cohort's is {usual:.0f} mm³."
    return odd
