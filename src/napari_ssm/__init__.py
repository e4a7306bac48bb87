"""Statistical shape models for 3D medical images.

Names are imported on first use, so importing the package is quick and never loads Qt or napari.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .archives.fits import load_fit, save_fit
    from .archives.models import load_model, save_model
    from .batch.fits import fit_scans
    from .batch.review import Review
    from .correspondence.folders import read_shapes
    from .correspondence.register import correspond
    from .correspondence.shapes import Shapes, shapes_of
    from .editing.editor import Editor
    from .errors import Cancelled, SsmError
    from .evaluation import evaluate
    from .exchange.export import export
    from .fit import Fit
    from .fitting import fit_labels, fit_model
    from .geometry.mesh import Mesh
    from .geometry.volume import LabelMap, Volume
    from .io.cohort import read_cohort
    from .io.images import read_labels, read_volume, write_volume
    from .io.label_tables import read_structures, write_structures
    from .io.landmarks import read_landmarks, write_landmarks
    from .io.meshes import read_mesh, write_mesh
    from .io.planar import read_picture
    from .model import Model
    from .options import CorrespondOptions, ModelOptions, TrainOptions
    from .outlining import fit_outlines
    from .projection import project
    from .samples import sample_scan, write_slice_cohort, write_synthetic_cohort
    from .shape.completion import complete
    from .shape.model import ShapeModel, build_shape_model, model_metrics
    from .statistics.analysis import Analysis, load_analysis
    from .statistics.groups import analyse
    from .statistics.norm import against_norm
    from .statistics.writing import write_analysis
    from .study_options import BatchOptions, CohortOptions, StatsOptions
    from .training import model_shapes, train_model

_MODULES = {
    "archives.fits": ("load_fit", "save_fit"),
    "archives.models": ("load_model", "save_model"),
    "batch.fits": ("fit_scans",),
    "batch.review": ("Review",),
    "correspondence.folders": ("read_shapes",),
    "correspondence.register": ("correspond",),
    "correspondence.shapes": ("Shapes", "shapes_of"),
    "editing.editor": ("Editor",),
    "errors": ("Cancelled", "SsmError"),
    "evaluation": ("evaluate",),
    "exchange.export": ("export",),
    "fit": ("Fit",),
    "fitting": ("fit_labels", "fit_model"),
    "geometry.mesh": ("Mesh",),
    "geometry.volume": ("LabelMap", "Volume"),
    "io.cohort": ("read_cohort",),
    "io.images": ("read_labels", "read_volume", "write_volume"),
    "io.label_tables": ("read_structures", "write_structures"),
    "io.landmarks": ("read_landmarks", "write_landmarks"),
    "io.meshes": ("read_mesh", "write_mesh"),
    "io.planar": ("read_picture",),
    "model": ("Model",),
    "options": ("CorrespondOptions", "ModelOptions", "TrainOptions"),
    "outlining": ("fit_outlines",),
    "projection": ("project",),
    "samples": ("sample_scan", "write_slice_cohort", "write_synthetic_cohort"),
    "statistics.analysis": ("Analysis", "load_analysis"),
    "statistics.groups": ("analyse",),
    "statistics.norm": ("against_norm",),
    "statistics.writing": ("write_analysis",),
    "study_options": ("BatchOptions", "CohortOptions", "StatsOptions"),
    "shape.model": ("ShapeModel", "build_shape_model", "model_metrics"),
    "shape.completion": ("complete",),
    "training": ("model_shapes", "train_model"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
