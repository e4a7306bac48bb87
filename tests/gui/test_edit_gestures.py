"""Real mouse and key events, on a tilted scan with thick slices."""

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QPoint, Qt
from qtpy.QtTest import QTest
from shapes import gap, same_fit

from napari_ssm.geometry.transforms import apply, unit

PLANES = ["Axial", "Coronal", "Sagittal"]


def on_contour(widget, view, outward_mm):
    """Go to the bean, and return a point of its contour far from the pea, and one outside that."""
    session, layers = widget.session, widget.session.layers
    widget.view_buttons[view].native.click()
    session.go_to("Bean")
    ends = layers.drawing.segments(*layers.plane).reshape(-1, 4)
    points = apply(layers.grid.affine, ends[ends[:, 3] < 1, :3])
    pea = session.fit.meshes["Pea"].vertices.mean(axis=0)
    point = points[np.linalg.norm(points - pea, axis=1).argmax()]
    return point, point + outward_mm * unit(point - points.mean(axis=0))


def press(qtbot, viewer, key, modifiers=Qt.KeyboardModifier.NoModifier):
    qtbot.keyClick(viewer.window._qt_viewer.canvas.native, key, modifiers)


@pytest.mark.parametrize("view", PLANES)
def test_a_pin_is_added_dragged_and_deleted(widget, session, mouse, view):
    first, (start, target) = session.fit, on_contour(widget, view, 2)
    widget.edit.pin_button.native.click()
    mouse.click(target)
    assert np.linalg.norm(session.fit.pins[0].position - target) < 0.2
    assert gap(session.fit.meshes["Bean"], target) < 0.3
    assert widget.edit.table.data[0, 3] == "edited"

    further, drawn = target + 0.75 * (target - start), []
    session.layers.pins.mode = "select"
    mouse.drag(target, further, lambda: drawn.append(session.layers.drawing.meshes["Bean"]))
    assert gap(drawn[0], further) < 0.4 and gap(session.fit.meshes["Bean"], further) < 0.4
    assert len(session.fit.pins) == 1

    session.layers.pins.selected_data = {0}
    session.layers.pins.remove_selected()
    assert same_fit(session.fit, first)


@pytest.mark.parametrize("view", PLANES)
def test_a_dragged_contour_follows_the_mouse_and_leaves_a_pin(viewer, widget, session, mouse, view):
    start, end = on_contour(widget, view, 2.5)
    centre, drawn = viewer.scene.camera.center, []
    mouse.drag(
        start, end, lambda: drawn.append((session.layers.drawing.meshes["Bean"], session.fit.pins))
    )
    assert gap(drawn[0][0], end) < 0.4 and drawn[0][1] == ()
    assert gap(session.fit.meshes["Bean"], end) < 0.4 and len(session.layers.pins.data) == 1
    assert viewer.scene.camera.center == pytest.approx(centre)


@pytest.mark.parametrize("view", PLANES)
def test_the_brush_is_kept_and_shares_one_history_with_pins(
    qtbot, viewer, widget, session, mouse, view
):
    start, end = on_contour(widget, view, 3)
    first = session.fit
    end = apply(first.grid.affine, np.rint(apply(first.grid.inverse, end)))
    widget.edit.paint_button.native.click()
    mouse.drag(start, end)
    painted, voxel = session.fit, tuple(np.rint(apply(first.grid.inverse, end)).astype(int))
    assert (first.labels.data[voxel], painted.labels.data[voxel]) == (0, 1)
    assert painted.meshes["Bean"].volume > first.meshes["Bean"].volume
    assert widget.edit.table.data[0, 1] == f"{painted.volumes_mm3['Bean']:.0f}"

    control = Qt.KeyboardModifier.ControlModifier
    for active in (session.layers.labels, session.layers.pins, session.scan):
        viewer.layers.selection.active = active
        press(qtbot, viewer, Qt.Key.Key_Z, control)
        assert session.fit is first
        assert np.array_equal(session.layers.labels.data, first.labels.reoriented("IPL").data)
        press(qtbot, viewer, Qt.Key.Key_Z, control | Qt.KeyboardModifier.ShiftModifier)
        assert session.fit is painted


def test_in_3d_a_click_pins_the_near_surface_and_a_drag_moves_it(viewer, widget, session, mouse):
    widget.view_buttons["3D"].native.click()
    assert session.layers.surfaces.visible and not session.layers.contours.visible
    bean, tilt = session.fit.meshes["Bean"], session.layers.placement.tilt[:3, :3]
    ray, up = (tilt @ getattr(viewer.scene.camera, f"{way}_direction") for way in ("view", "up"))
    target = bean.vertices[np.argmax(bean.vertices @ (up - 0.6 * ray))]
    widget.edit.pin_button.native.click()
    mouse.click(target)
    assert np.linalg.norm(session.fit.pins[0].position - target) < 0.5
    widget.edit.drag_button.native.click()
    mouse.drag(target, target + 2 * up)
    assert gap(session.fit.meshes["Bean"], target + 2 * up) < 0.5 < gap(bean, target + 2 * up)


def test_the_table_the_doubt_button_and_the_side_views_move_the_slices(qtbot, widget, session):
    def slice_gap(point):
        axis, index = session.layers.plane
        return abs(apply(session.layers.grid.inverse, point)[axis] - index)

    cells = widget.edit.table.native
    qtbot.mouseClick(
        cells.viewport(),
        Qt.MouseButton.LeftButton,
        pos=cells.visualItemRect(cells.item(1, 0)).center(),
    )
    assert (
        widget.edit.selected == "Pea"
        and slice_gap(session.fit.meshes["Pea"].vertices.mean(axis=0)) < 1.5
    )
    for _, place in session.editor.doubtful_places(2):
        widget.edit.doubt_button.native.click()
        assert slice_gap(place) <= 0.5
    side, before = widget.edit.side_views[0], session.layers.plane[1]
    qtbot.mouseClick(side, Qt.MouseButton.LeftButton, pos=side.rect().center() + QPoint(0, 20))
    assert session.layers.plane[1] > before


def test_whole_structure_controls(widget, session):
    panel, first = widget.edit, session.fit
    panel.table.native.selectRow(0)
    panel.whole.fold.expand(False)
    panel.modes[0].value = 2.5
    assert session.editor.scores("Bean")[0] == pytest.approx(2.5, abs=0.05)
    panel.lock.value = True
    panel.reset_button.native.click()
    assert session.fit.edits.starts and "locked" in panel.table.data[0, 0]
    panel.lock.value = False
    panel.reset_button.native.click()
    assert same_fit(session.fit, first)
    panel.sigma.value = True
    assert np.array_equal(
        session.layers.surfaces.vertex_values, np.concatenate(list(first.sigma_mm.values()))
    )


def test_naparis_polygon_tool_paints_too(widget, session, mouse):
    point, _ = on_contour(widget, "Axial", 0)
    labels = session.layers.labels
    session.viewer.layers.selection.active, labels.mode = labels, "polygon"
    for step in ([0, 0, 0], [0, 8, 0], [0, 8, 8], [0, 0, 8]):
        mouse.click(point + session.layers.placement.tilt[:3, :3] @ step)
    before = session.fit
    labels._overlays["polygon"].add_polygon_to_labels(labels)
    QTest.qWait(50)
    assert np.count_nonzero(session.fit.labels.data != before.labels.data) > 20


def test_a_right_button_stroke_that_is_left_open_is_kept(widget, session, mouse):
    start, end = on_contour(widget, "Axial", 5)
    first = session.fit
    widget.edit.paint_button.native.click()
    QTest.qWait(150)
    QTest.mouseClick(
        mouse.canvas.native, Qt.MouseButton.RightButton, pos=mouse.pixel(start).toPoint()
    )
    mouse.send(QEvent.Type.MouseMove, end, held=Qt.MouseButton.RightButton)
    QTest.qWait(100)
    stroke = session.layers.labels.data != first.labels.reoriented("IPL").data
    assert session.fit is first and stroke.any()
    session.layers.labels.mode = "pan_zoom"
    assert session.fit.quality["Bean"].status == "edited"
    assert session.fit.labels.reoriented("IPL").data[stroke].all()
