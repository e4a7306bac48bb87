"""Correcting a fit with pins, paint and whole-structure moves, without a GUI."""
