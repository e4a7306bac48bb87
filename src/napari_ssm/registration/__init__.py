"""Bringing surfaces onto each other, and finding a model's place in a scan."""
