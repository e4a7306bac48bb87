"""Training a model on a cohort, or adapting one to it."""

from .pipeline import accuracy_report, train_model
from .shapes import model_shapes

__all__ = ["accuracy_report", "model_shapes", "train_model"]
