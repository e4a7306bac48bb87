"""From labels or meshes to shapes that share one topology."""
