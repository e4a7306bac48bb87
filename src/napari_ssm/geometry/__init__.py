"""Volumes, label maps and meshes. Positions are scanner RAS millimetres unless a name says not."""
