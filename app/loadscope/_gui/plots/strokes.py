"""Paints traces in pixels. The work depends on the plot's width, not on the run's length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pyqtgraph.functions import create_qpolygonf, ndarray_from_qpolygonf
from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPolygonF

from loadscope._analysis.graphs.curves import Floats
from loadscope._analysis.graphs.envelope import envelope
from loadscope._analysis.graphs.stretch import Span
from loadscope._analysis.graphs.traces import Ink, Look, Trace
from loadscope._gui.plots.looks import colour_of, fill_for, pen_for
from loadscope._gui.theme import Theme

# Qt strokes a wide, antialiased line slowly, and all the slower the more it zigzags.
_MOST_WIDE_POINTS = 700
_MOST_WIDE_TRAVEL = 25  # up and down, in heights of the plot
_MOST_DASHED_SEGMENTS = 12
_FAR_OFF_PX = 1e5
_COLUMN_PX = 2


@dataclass(frozen=True, slots=True)
class Frame:
    """Maps times and values to pixels."""

    box: QRectF
    view: Span
    top: float

    def x(self, t_s: float) -> float:
        return float(self.xs(np.array(t_s)))

    def y(self, value: float) -> float:
        return float(self.ys(np.array(value)))

    def xs(self, times_s: Floats) -> Floats:
        shares = (times_s - self.view[0]) / (self.view[1] - self.view[0])
        return np.clip(self.box.left() + shares * self.box.width(), -_FAR_OFF_PX, _FAR_OFF_PX)

    def ys(self, values: Floats) -> Floats:
        # Zero lies a pixel above the bottom, so that a line along it is not cut in half.
        ys = self.box.bottom() - 1 - values / self.top * (self.box.height() - 1)
        return np.maximum(ys, -_FAR_OFF_PX)


def paint_traces(painter: QPainter, frame: Frame, traces: Sequence[Trace], theme: Theme) -> None:
    # A layer is filled down to zero, so the upper ones go first.
    layers = [trace for trace in reversed(traces) if trace.look is Look.LAYER]
    others = [trace for trace in reversed(traces) if trace.look is not Look.LAYER]
    shapes = [(trace, list(_pieces(frame, trace))) for trace in (*layers, *others)]
    # The tints of many devices would add up to grey.
    strength = 1.5 / max(1.5, sum(trace.look in (Look.AREA, Look.SHADED) for trace in traces))
    for trace, pieces in shapes:
        if colour := fill_for(trace.look, colour_of(trace, theme), theme, strength):
            for xs, ys in pieces:
                _fill(painter, frame, xs, ys, colour)
    for trace, pieces in shapes:
        for xs, ys in pieces:
            _stroke(painter, frame, trace, xs, ys, theme)


def _pieces(frame: Frame, trace: Trace) -> Iterator[tuple[Floats, Floats]]:
    """The stretches between gaps, without the points inside a level run."""
    if trace.idle:
        return
    shown = envelope(trace.outline, *frame.view, 1 + int(frame.box.width() / _COLUMN_PX))
    xs, ys = frame.xs(shown.times_s), frame.ys(shown.values)
    if trace.ink is Ink.ALARM:  # a red line along zero would cry wolf
        raised = shown.values > 0
        ys[~(raised | np.append(raised[1:], False) | np.append(False, raised[:-1]))] = np.nan
    if not (ys >= frame.box.top()).any():
        return
    rows = np.round(ys * 3)
    keep = np.ones(ys.size, bool)
    keep[1:-1] = (rows[1:-1] != rows[:-2]) | (rows[1:-1] != rows[2:])
    xs, ys = xs[keep], ys[keep]
    known = np.concatenate(((False,), ~np.isnan(ys), (False,)))
    borders = np.flatnonzero(known[1:] != known[:-1])
    for first, end in borders.reshape(-1, 2):
        if end - first == 1:  # a lone reading still gets a mark
            yield xs[first] + np.array((-1.0, 1.0)), ys[[first, first]]
        else:
            yield xs[first:end], ys[first:end]


def _fill(painter: QPainter, frame: Frame, xs: Floats, ys: Floats, colour: QColor) -> None:
    bottom = frame.y(0)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawPolygon(_polygon(np.append(xs, xs[[-1, 0]]), np.append(ys, (bottom, bottom))))


def _stroke(
    painter: QPainter, frame: Frame, trace: Trace, xs: Floats, ys: Floats, theme: Theme
) -> None:
    pen = pen_for(trace.look, colour_of(trace, theme))
    travel = np.abs(np.diff(ys)).sum() / frame.box.height()
    if xs.size > _MOST_WIDE_POINTS or travel > _MOST_WIDE_TRAVEL:
        pen.setWidth(0)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    solid = pen.style() is Qt.PenStyle.SolidLine
    if solid:
        pen.setCapStyle(Qt.PenCapStyle.SquareCap)
    painter.setPen(pen)
    # Separate segments take a much faster path through Qt, but each starts its dashes anew.
    if pen.widthF() and (solid or xs.size <= _MOST_DASHED_SEGMENTS):
        ends = np.column_stack((xs[:-1], ys[:-1], xs[1:], ys[1:]))
        painter.drawLines([QLineF(*line) for line in ends.tolist()])
    else:
        painter.drawPolyline(_polygon(xs, ys))


def _polygon(xs: Floats, ys: Floats) -> QPolygonF:
    polygon: QPolygonF = create_qpolygonf(xs.size)
    points = ndarray_from_qpolygonf(polygon)
    points[:, 0], points[:, 1] = xs, ys
    return polygon
