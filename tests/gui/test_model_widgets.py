import numpy as np
import pytest
from shapes import egg, overlap

import napari_ssm as ssm
from napari_ssm.geometry.transforms import affine, rotation
from napari_ssm.gui.readers import open_panel


def test_surface_layers_are_corresponded_then_modelled(viewer, wait, tmp_path):
    layers = []
    for n, bend in enumerate((0.01, 0.02, 0.03)):
        mesh = egg(bend=bend).moved(affine(rotation([0, 20 * n, 0]), (30 * n, 0, 0)))
        layers.append(viewer.add_surface((mesh.vertices, mesh.faces), name=f"egg {n}", units="mm"))
        viewer.add_points(mesh.vertices[:4], name=f"marks {n}", units="mm")
    widget = open_panel(viewer, "Correspondence")
    assert not widget.run_button.enabled
    widget.layers.value, widget.landmarks.value = layers, list(widget.landmarks.choices)
    widget.run_button.native.click()
    assert "Corresponded 3" in wait(widget)
    assert max(map(float, widget.table["Residual mm"])) < 0.15
    colours = viewer.layers["Corresponded shapes"].vertex_colors.reshape(3, -1, 3)
    assert np.array_equal(colours[0], colours[2])
    widget.overlay.value = True
    shapes = viewer.layers["Corresponded shapes"].vertices.reshape(3, -1, 3)
    assert np.linalg.norm(shapes[0] - shapes[2], axis=1).mean() < 2
    widget.save(tmp_path / "out")
    wait(widget)
    assert len(list((tmp_path / "out").glob("*.ply"))) == 3

    builder = open_panel(viewer, "Shape model")
    builder.build_button.native.click()
    assert "3 cases" in wait(builder) and builder.explorer.plot.shares[0] > 0.8


def test_labels_layers_and_cohort_folders_are_corresponded(viewer, wait, cohort):
    widget = open_panel(viewer, "Correspondence")
    widget.cohort.value, widget.structures.value = cohort, "Pea"
    widget.run_button.native.click()
    assert "Corresponded 12" in wait(widget)
    widget.structures.value = ""
    widget.layers.value = [
        viewer.open(p, plugin="napari-ssm")[0] for p in sorted((cohort / "labels").iterdir())[:2]
    ]
    widget.run_button.native.click()
    assert "Corresponded 2" in wait(widget)


def test_sliders_drive_the_surface(qtbot, viewer, wait, model, model_file):
    viewer.open(model_file, plugin="napari-ssm")
    qtbot.waitUntil(lambda: "beans shape" in viewer.layers, timeout=30_000)
    explorer, layer = open_panel(viewer, "Shape model").explorer, viewer.layers["beans shape"]
    mean = layer.vertices.copy()
    explorer.sliders[1].value = 2
    assert np.linalg.norm(layer.vertices - mean) == pytest.approx(
        2 * model.shape.variances[1] ** 0.5, rel=1e-3
    )
    explorer.random_button.native.click()
    assert np.count_nonzero(explorer.scores) == model.shape.modes
    explorer.mean_button.native.click()
    assert layer.vertices == pytest.approx(mean)
    explorer.animate.value = True
    qtbot.waitUntil(lambda: abs(explorer.scores[1]) > 1)
    explorer.animate.value = False


@pytest.mark.parametrize("source", ["folder", "layers"])
def test_a_model_is_trained_saved_and_offered_for_fitting(
    viewer, wait, cohort, unseen, tmp_path, source
):
    widget = open_panel(viewer, "Shape model")
    assert widget.form.value.appearance == "learned" and not widget.train_button.enabled
    widget.form.controls["appearance"].value = "mahalanobis"
    if source == "folder":
        widget.cohort.value = cohort
    else:
        for n in range(5):
            viewer.open(
                [cohort / part / f"case0{n}.nii.gz" for part in ("images", "labels")],
                plugin="napari-ssm",
            )
        widget.layers.value = list(widget.layers.choices)
    widget.train_button.native.click()
    assert "Expected Dice" in wait(widget)
    widget.save(tmp_path / "mine.ssm")
    wait(widget)
    assert str(tmp_path / "mine.ssm") in open_panel(viewer, "Fit").model.choices
    assert (
        overlap(ssm.fit_model(ssm.load_model(tmp_path / "mine.ssm"), unseen[0]).labels, unseen[1])
        > 0.88
    )
