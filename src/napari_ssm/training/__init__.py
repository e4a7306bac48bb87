"""Training a model on a cohort, or adapting one to it."""

from .pipeline import accuracy_report, shapes_only, train_model

__all__ = ["accuracy_report", "shapes_only", "train_model"]
