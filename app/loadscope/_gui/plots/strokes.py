"""Paints traces in pixels. The work depends on the plot's width, not on the run's length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pyqtgraph.functions import create_qpolygonf, ndarray_from_qpolygonf
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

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
PEN_REACH_PX = 3  # how far from a point its line may put ink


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
        xs = self.box.left() + shares * self.box.width()
        return np.minimum(np.maximum(xs, -_FAR_OFF_PX), _FAR_OFF_PX)

    def ys(self, values: Floats) -> Floats:
        # Zero lies a pixel above the bottom, so that a line along it is not cut in half.
        ys = self.box.bottom() - 1 - values / self.top * (self.box.height() - 1)
        return np.maximum(ys, -_FAR_OFF_PX)


@dataclass(frozen=True, slots=True)
class Shape:
    """A stretch of one trace, in pixels."""

    xs: Floats  # never decreasing
    ys: Floats
    pen: QPen
    fill: QColor | None

    @property
    def solid(self) -> bool:
        return self.pen.style() is Qt.PenStyle.SolidLine

    @property
    def segmented(self) -> bool:
        """Separate segments take a much faster path through Qt, but each starts its dashes anew."""
        return self.pen.widthF() > 0 and (self.solid or self.xs.size <= _MOST_DASHED_SEGMENTS)

    def from_x(self, left: float) -> "Shape":
        """Without the points that put no ink from there on. Dashes need their line's start."""
        first = min(int(self.xs.searchsorted(left - PEN_REACH_PX)), self.xs.size - 1) - 1
        if first <= 0 or not self.solid:
            return self
        return replace(self, xs=self.xs[first:], ys=self.ys[first:])


def shapes_of(frame: Frame, traces: Sequence[Trace], theme: Theme) -> list[Shape]:
    # A layer is filled down to zero, so the upper ones go first.
    layers = [trace for trace in reversed(traces) if trace.look is Look.LAYER]
    others = [trace for trace in reversed(traces) if trace.look is not Look.LAYER]
    # The tints of many devices would add up to grey.
    strength = 1.5 / max(1.5, sum(trace.look in (Look.AREA, Look.SHADED) for trace in traces))
    shapes = []
    for trace in (*layers, *others):
        colour = colour_of(trace, theme)
        fill = fill_for(trace.look, colour, theme, strength)
        for xs, ys in _pieces(frame, trace):
            shapes.append(Shape(xs, ys, _pen(frame, trace.look, colour, ys), fill))
    return shapes


def paint_shapes(painter: QPainter, frame: Frame, shapes: Sequence[Shape]) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.setPen(Qt.PenStyle.NoPen)
    bottom, left = frame.y(0), painter.clipBoundingRect().left()
    shapes = [shape.from_x(left) for shape in shapes]
    for shape in shapes:
        if shape.fill:
            _fill(painter, shape, shape.fill, bottom)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for shape in shapes:
        _stroke(painter, shape)


def _pieces(frame: Frame, trace: Trace) -> Iterator[tuple[Floats, Floats]]:
    """The stretches between gaps, without the points inside a level run."""
    if trace.idle:
        return
    shown = envelope(trace.outline, *frame.view, 1 + int(frame.box.width() / _COLUMN_PX))
    ys = frame.ys(shown.values)
    if trace.ink is Ink.ALARM:  # a red line along zero would cry wolf
        raised = shown.values > 0
        ys[~(raised | np.append(raised[1:], False) | np.append(False, raised[:-1]))] = np.nan
    if not (ys >= frame.box.top()).any():
        return
    rows = np.rint(ys * 3)
    steps = rows[1:] != rows[:-1]
    keep = np.ones(ys.size, bool)
    keep[1:-1] = steps[1:] | steps[:-1]
    xs, ys = frame.xs(shown.times_s[keep]), ys[keep]
    for first, end in _known_stretches(ys):
        if end - first == 1:  # a lone reading still gets a mark
            yield xs[first] + np.array((-1.0, 1.0)), ys[[first, first]]
        else:
            yield xs[first:end], ys[first:end]


def _known_stretches(ys: Floats) -> list[list[int]]:
    gaps = np.isnan(ys)
    if not gaps.any():
        return [[0, ys.size]]
    known = np.concatenate(((False,), ~gaps, (False,)))
    borders: list[list[int]] = np.flatnonzero(known[1:] != known[:-1]).reshape(-1, 2).tolist()
    return borders


def _pen(frame: Frame, look: Look, colour: str, ys: Floats) -> QPen:
    pen = pen_for(look, colour)
    if ys.size > _MOST_WIDE_POINTS or _travel(ys) > _MOST_WIDE_TRAVEL * frame.box.height():
        pen.setWidth(0)
    if pen.style() is Qt.PenStyle.SolidLine:
        pen.setCapStyle(Qt.PenCapStyle.SquareCap)
    return pen


def _fill(painter: QPainter, shape: Shape, colour: QColor, bottom: float) -> None:
    outline = _polygon(shape.xs, shape.ys)
    outline.append(QPointF(shape.xs[-1], bottom))
    outline.append(QPointF(shape.xs[0], bottom))
    painter.setBrush(colour)
    painter.drawPolygon(outline)


def _stroke(painter: QPainter, shape: Shape) -> None:
    painter.setPen(shape.pen)
    if shape.segmented:
        ends = _polygon(shape.xs.repeat(2)[1:-1], shape.ys.repeat(2)[1:-1])
        painter.drawLines(ends.data(), shape.xs.size - 1)  # Qt reads the pairs in place
    else:
        painter.drawPolyline(_polygon(shape.xs, shape.ys))


def _travel(ys: Floats) -> float:
    return float(np.abs(ys[1:] - ys[:-1]).sum())


def _polygon(xs: Floats, ys: Floats) -> QPolygonF:
    polygon: QPolygonF = create_qpolygonf(xs.size)
    points = ndarray_from_qpolygonf(polygon)
    points[:, 0], points[:, 1] = xs, ys
    return polygon
