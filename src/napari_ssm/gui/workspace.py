"""What one viewer's widgets share. It outlives them, so closing a widget loses nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from napari.components import ViewerModel
from psygnal import Signal

from ..correspondence.register import Correspondence
from ..geometry.volume import Structure
from ..model import Model
from . import views

if TYPE_CHECKING:
    from .session import Session


class Workspace:
    """Models that were trained or opened, the last correspondence, and the fits being edited."""

    changed = Signal()

    def __init__(self) -> None:
        self.models: dict[str, Model] = {}
        self.correspondence: tuple[Correspondence, tuple[Structure, ...]] | None = None
        self.sessions: list[Session] = []

    def add_model(self, model: Model) -> str:
        """Offer a model in every widget, and return its entry."""
        entry = model.about.source or f"{model.about.name} (not saved)"
        self.models[entry] = model
        self.changed.emit()
        return entry


def unwrapped(viewer: Any) -> ViewerModel:
    """napari hands a plugin its viewer in a proxy, whose layers are not the real ones."""
    return getattr(viewer, "__wrapped__", viewer)


def workspace_of(viewer: ViewerModel) -> Workspace:
    views.prepare(viewer)
    if not hasattr(viewer.layers, "_ssm_workspace"):
        viewer.layers._ssm_workspace = Workspace()
    found: Workspace = viewer.layers._ssm_workspace
    return found
