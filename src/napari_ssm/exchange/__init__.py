"""Fits, models and cohorts as other tools' files."""
