from dataclasses import replace

import numpy as np
import pytest
import trimesh
from shapes import ball, egg

import napari_ssm as ssm
from napari_ssm.geometry.distances import dice, nearest_on
from napari_ssm.geometry.raster import mask_of
from napari_ssm.geometry.tangles import tangled_faces
from napari_ssm.geometry.transforms import affine, apply, lengths, rotation
from napari_ssm.geometry.volume import Structure
from napari_ssm.io.cohort import Case, Cohort
from napari_ssm.registration.icp import icp, icp_from_any_side
from napari_ssm.registration.symmetry import find_twins
from napari_ssm.samples import SYNTHETIC_STRUCTURES, synthetic_case


@pytest.mark.parametrize(
    ("pose", "stretch"), [("rigid", 1), ("similarity", 1.2), ("affine", [1.2, 0.9, 1])]
)
def test_icp_recovers_a_known_pose(pose, stretch):
    points = egg().vertices
    truth = affine(rotation([8, -5, 6]) * stretch, [30, 0, -9])
    scattered, _ = trimesh.sample.sample_surface(trimesh.Trimesh(points, egg().faces), 1400, seed=0)
    matrix, _ = icp([points], [apply(truth, scattered)], pose, iterations=60)
    assert lengths(apply(matrix, points) - apply(truth, points)).mean() < 0.8


def test_icp_finds_a_shape_that_is_upside_down():
    points = egg().vertices
    moved = apply(affine(rotation([150, 60, 0])), points)
    assert lengths(apply(icp_from_any_side([points], [moved])[0], points) - moved).mean() < 0.8


@pytest.mark.parametrize("method", ["nonrigid", "icp"])
def test_each_vertex_lands_on_the_same_part_of_every_shape(method):
    rng = np.random.default_rng(0)
    eggs = {
        str(n): egg(length, bend).moved(
            affine(rotation(rng.normal(0, 40, 3)), rng.normal(0, 40, 3))
        )
        for n, (length, bend) in enumerate([(13, 0.015), (14, 0.02), (15, 0.025), (14, 0.03)])
    }
    shapes = ssm.Shapes({case: {"egg": mesh} for case, mesh in eggs.items()})
    found = ssm.correspond(shapes, ssm.CorrespondOptions(method=method, vertices=600))
    feet = [nearest_on(eggs[case], found.cases[case]["egg"].vertices) for case in eggs]
    on_one = np.array([np.einsum("nc,ncd->nd", f.weights, egg().vertices[f.corners]) for f in feet])
    assert lengths(on_one - on_one.mean(axis=0)).mean() < 0.8
    assert max(found.residual_mm.values()) < 0.15
    assert not any(tangled_faces(case["egg"]).any() for case in found.cases.values())


def test_landmarks_settle_what_the_shape_leaves_open():
    turn, marks = affine(rotation([0, 0, 100])), 10 * np.eye(3)
    cases = {"a": {"ball": ball()}, "b": {"ball": ball()}}
    found = ssm.correspond(ssm.Shapes(cases, landmarks={"a": marks, "b": apply(turn, marks)}))
    a, b = (found.cases[case]["ball"].vertices for case in "ab")
    assert lengths(apply(turn, a) - b).max() < 1


def test_flawed_labels_are_handled_and_unusable_ones_named():
    labels = [synthetic_case(seed)[1] for seed in range(7)]
    _, y, z = np.argwhere(labels[2].data == 1).mean(axis=0).astype(int)
    labels[0].data[1, 1, 1] = 1
    labels[1].data[tuple(np.argwhere(labels[1].data == 1).mean(axis=0).astype(int))] = 0
    labels[2].data[:, y + 4 : y + 6, z : z + 2] = 0
    labels[3] = labels[3].cropped(np.s_[0:40, 15:48, 0:36])
    labels[4].data[labels[4].data == 2] = 0
    names = ["island", "hole", "tunnel", "cut", "missing", "plain", "plain too"]
    cohort = Cohort(tuple(map(Case, names, labels)), {s.number: s for s in SYNTHETIC_STRUCTURES})
    found = ssm.correspond(ssm.shapes_of(cohort))
    assert list(found.skipped) == ["missing"] and "Pea" in found.skipped["missing"]
    for name, truth in zip(names[:4], labels, strict=False):
        mesh = found.cases[name]["Bean"]
        assert dice(mask_of(mesh, truth.grid), truth.data == 1) > 0.94
        assert len(mesh.vertices) - len(mesh.faces) / 2 == 2


def test_a_case_with_swapped_sides_is_named():
    structures = {1: Structure("Left-Bean", 1), 2: Structure("Right-Bean", 2)}
    good = synthetic_case(0)[1]
    swapped = replace(good, data=np.array([0, 2, 1], np.uint8)[good.data])
    skipped = ssm.shapes_of(Cohort((Case("good", good), Case("bad", swapped)), structures)).skipped
    assert list(skipped) == ["bad"] and "mirrored" in skipped["bad"]


def test_one_side_serves_both_only_if_everything_is_symmetric():
    def at(x):
        return ball(3, (x, 0, 0)).vertices

    pair = {"Kidney L": at(-20), "Kidney R": at(20)}
    assert find_twins(pair | {"Spine": at(0)}) == {
        "Kidney L": "Kidney R",
        "Kidney R": "Kidney L",
        "Spine": "Spine",
    }
    assert not find_twins(pair | {"Liver": at(15)})
    assert not find_twins(pair | {"Left-Lung": at(-15)})
