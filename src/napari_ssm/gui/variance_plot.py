"""A bar for each mode's share of the variance, and a line for their sum."""

from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPolygonF
from qtpy.QtWidgets import QWidget

from ..geometry.transforms import Array


class VariancePlot(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.shares: Array = np.empty(0)
        self.setFixedHeight(90)
        self.setToolTip(
            "Each mode's share of the shape variance, and their running sum, from 0 to 100%."
        )

    def paintEvent(self, _: Any) -> None:
        if not len(self.shares):
            return
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        width, height = self.width() / len(self.shares), self.height() - 18
        for n, share in enumerate(self.shares):
            painter.fillRect(
                QRectF(n * width, height * (1 - share), 0.8 * width, height * share),
                QColor("#3d9be9"),
            )
        sums = np.cumsum(self.shares)
        painter.drawPolyline(
            QPolygonF(
                [QPointF((n + 0.4) * width, 1 + height * (1 - s)) for n, s in enumerate(sums)]
            )
        )
        text = f"{len(sums)} modes hold {sums[-1]:.0%} of the variance; the first, {sums[0]:.0%}"
        painter.drawText(
            self.rect(), Qt.AlignmentFlag.AlignBottom | Qt.AlignmentFlag.AlignHCenter, text
        )
        painter.end()
