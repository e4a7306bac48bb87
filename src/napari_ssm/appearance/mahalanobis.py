"""Classic profiles (Cootes et al. 1995): a Gaussian for each vertex and scale."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..geometry.mesh import Mesh, neighbour_mean
from ..geometry.transforms import Array, dot, lengths
from ..geometry.volume import Volume
from ..progress import Progress, counted
from ..shape.deform import Stage, along_normals
from ..shape.solver import Observations
from . import Lesson
from .profiles import profiles

_STEPS = (2.0, 1.3, 0.8)  # between samples at each scale, in voxels
_HALF = 4  # samples on each side of a vertex
_LOOK = 6  # half steps that a search looks each way


def _scales(scan: Volume, voxel_mm: float) -> list[Volume]:
    return [scan.blurred((step - 0.75) * 0.7 * voxel_mm) for step in _STEPS]


def _features(samples: Array) -> Array:
    """The profile without its brightness and most of its contrast, then that brightness."""
    mean = samples.mean(axis=-1, keepdims=True)
    shape = samples - mean
    return np.concatenate([shape / (lengths(shape)[..., None] + 0.5), mean], axis=-1)


@dataclass(frozen=True, eq=False)
class Mahalanobis:
    """For each structure, (scales, n, f) means and (scales, n, f, f) whitening matrices."""

    name: ClassVar[str] = "mahalanobis"
    voxel_mm: float
    means: Mapping[str, Array]
    whiteners: Mapping[str, Array]

    @classmethod
    def check_can_train(cls) -> None:
        """It needs nothing more."""

    @classmethod
    def train(cls, lesson: Lesson, progress: Progress) -> Iterator[Mahalanobis]:
        voxel = float(np.median([example.scan.grid.spacing.min() for example in lesson.examples]))
        offsets = voxel * np.outer(_STEPS, np.arange(-_HALF, _HALF + 1))
        samples: dict[str, list[Array]] = {name: [] for name in lesson.faces}
        for example in counted(lesson.examples, "Sampling profiles", progress):
            scales = list(zip(_scales(example.scan, voxel), offsets, strict=True))
            for name, faces in lesson.faces.items():
                mesh = Mesh(example.points[name], faces)
                found = [profiles(scan, mesh.vertices, mesh.normals, mm) for scan, mm in scales]
                samples[name].append(_features(np.array(found)))
        for among in (lesson.first, range(len(lesson.examples))):
            fitted = {
                n: _gaussians([samples[n][i] for i in among], f) for n, f in lesson.faces.items()
            }
            yield cls(voxel, *({n: pair[k] for n, pair in fitted.items()} for k in (0, 1)))

    def evidence(self, scan: Volume, twins: Mapping[str, str]) -> dict[str, ProfileEvidence]:
        scales = _scales(scan, self.voxel_mm)
        return {
            side: ProfileEvidence(scales, self.voxel_mm, self.means[name], self.whiteners[name])
            for name in self.means
            for side in (name, twins.get(name, name))
        }

    def state(self) -> dict[str, Any]:
        return {"voxel_mm": self.voxel_mm, "means": self.means, "whiteners": self.whiteners}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Mahalanobis:
        return cls(state["voxel_mm"], state["means"], state["whiteners"])


def _gaussians(cases: Sequence[Array], faces: Array) -> tuple[Array, Array]:
    """Neighbouring vertices share their covariance, which a small cohort can't give alone."""
    mean = np.mean(cases, axis=0)
    apart = np.moveaxis(np.array(cases) - mean, 0, -1)
    spread = apart @ apart.swapaxes(-1, -2) / len(cases)
    neighbours = neighbour_mean(faces, mean.shape[1])
    shared = np.array([neighbours @ scale.reshape(len(scale), -1) for scale in spread])
    covariance = (spread + 2 * shared.reshape(spread.shape)) / 3 + 3e-4 * np.eye(mean.shape[-1])
    covariance[..., -1, -1] += 0.05**2
    return mean, np.linalg.cholesky(np.linalg.inv(covariance)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ProfileEvidence:
    """Each vertex takes the places along its normal by how likely their profiles are."""

    scales: Sequence[Volume]
    voxel_mm: float
    means: Array
    whiteners: Array
    stages = (
        *(Stage(4, step * _LOOK / 2) for step in _STEPS),
        Stage(2, _STEPS[-1] * _LOOK / 2, 10),
    )

    def _match(self, mesh: Mesh, scale: int) -> tuple[Array, Array]:
        half_step = _STEPS[scale] * self.voxel_mm / 2
        line = np.arange(-2 * _HALF - _LOOK, 2 * _HALF + _LOOK + 1) * half_step
        samples = profiles(self.scales[scale], mesh.vertices, mesh.normals, line)
        windows = sliding_window_view(samples, 4 * _HALF + 1, axis=1)[..., ::2]
        white = (_features(windows) - self.means[scale][:, None]) @ self.whiteners[scale]
        cost, places = dot(white, white), line[2 * _HALF : -2 * _HALF]
        least, expected = cost.min(axis=1), white.shape[-1]
        chance = np.exp((least[:, None] - cost) / 2)
        chance /= chance.sum(axis=1, keepdims=True)
        offsets = chance @ places
        spread = np.sqrt(np.maximum(chance @ places**2 - offsets**2, 0) + half_step**2)
        return offsets, spread * np.sqrt(np.maximum(least / expected, 1))

    def observe(self, mesh: Mesh, reach_mm: float) -> Observations:
        scale = np.abs(np.multiply(_STEPS, self.voxel_mm * _LOOK / 2) - reach_mm).argmin()
        offsets, sigma = self._match(mesh, int(scale))
        return along_normals(mesh, offsets, 2.5 * np.hypot(sigma, 0.5 * offsets))

    def doubt(self, mesh: Mesh) -> tuple[Array, Array]:
        offsets, sigma = self._match(mesh, -1)
        return np.abs(offsets), sigma
