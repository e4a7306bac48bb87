"""A fit's contours on its scan in three planes, without a display."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from .fit import Fit
from .geometry.slicing import cut
from .geometry.transforms import apply
from .geometry.volume import Volume

_PLANES = (("Axial", "R", "L"), ("Coronal", "R", "L"), ("Sagittal", "A", "P"))


def three_planes(fit: Fit, volume: Volume) -> Figure:
    """Upright radiological views through the structures; the sagittal is on the left side."""
    scan = volume.reoriented("IPL")
    spacing = scan.grid.spacing
    meshes = {name: mesh.moved(scan.grid.inverse) for name, mesh in fit.usable.items()}
    points = np.vstack([mesh.vertices for mesh in (meshes or fit.meshes).values()])
    centre = np.median([mesh.vertices.mean(axis=0) for mesh in meshes.values()] or points, axis=0)
    centre[2] = np.percentile(points[:, 2], 85 if len(meshes) > 2 else 50)
    centre = np.clip(np.rint(centre), 0, np.array(scan.data.shape) - 1).astype(int)
    brightest = np.percentile(scan.data[scan.grid.box(apply(scan.affine, points))], 99.5)
    figure = Figure(figsize=(13, 4.8), facecolor="black", layout="constrained")
    for axis, (panel, (title, *ends)) in enumerate(
        zip(figure.subplots(1, 3), _PLANES, strict=True)
    ):
        down, across = (n for n in range(3) if n != axis)
        plane = np.take(scan.data, centre[axis], axis)
        panel.imshow(plane, "gray", aspect=spacing[down] / spacing[across], vmax=1.1 * brightest)
        for structure in fit.structures:
            if mesh := meshes.get(structure.name):
                lines = cut(mesh.vertices, mesh.faces, axis, centre[axis])[..., [across, down]]
                panel.add_collection(
                    LineCollection(list(lines), colors=structure.colour, linewidths=1)
                )
        panel.set_title(title, color="white")
        panel.axis("off")
        for x, end in zip((0.02, 0.95), ends, strict=True):
            panel.text(x, 0.5, end, color="yellow", size=14, transform=panel.transAxes)
    return figure
