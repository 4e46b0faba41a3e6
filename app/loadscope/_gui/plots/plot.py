"""One plot: its grid, phase bands, traces and marks. pyqtgraph's view box pans and zooms it."""

from dataclasses import dataclass

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from loadscope._analysis.graphs.scales import ValueScale
from loadscope._analysis.graphs.stretch import Span, Stretch
from loadscope._analysis.graphs.traces import Graph, Mark
from loadscope._gui.plots.brush import CENTRE, SMALL_PX, blend, fill_rounded, rule, width_of, write
from loadscope._gui.plots.strokes import Frame, paint_traces
from loadscope._gui.theme import Theme, font, translucent

_TAG_HEIGHT = 16


@dataclass(frozen=True, slots=True)
class Scene:
    """What the three plots have in common."""

    theme: Theme
    view: Span
    stretch: Stretch


class Plot(pg.ViewBox):  # type: ignore[misc]
    def __init__(self, *, names_the_stop: bool) -> None:
        super().__init__(enableMenu=False, defaultPadding=0)
        self.setMouseEnabled(x=True, y=False)
        self.disableAutoRange()
        self._names_the_stop = names_the_stop
        self._shown: tuple[Scene, Graph, ValueScale] | None = None
        self.crosshair = pg.InfiniteLine()
        self.highlight = pg.LinearRegionItem(movable=False)
        for pointer in (self.highlight, self.crosshair):
            self.addItem(pointer, ignoreBounds=True)
        self.set_pointers(None, None)

    def show_graph(self, scene: Scene, graph: Graph, scale: ValueScale) -> None:
        if not self._shown or self._shown[0].theme is not scene.theme:
            self._colour_pointers(scene.theme)
        self._shown = scene, graph, scale
        self.setRange(xRange=scene.view, yRange=(0, scale.top), padding=0)
        self.updateMatrix()  # now, since pyqtgraph would do it while painting, and paint twice
        self.update()

    def set_pointers(self, crosshair_s: float | None, highlighted: Span | None) -> None:
        self.crosshair.setVisible(crosshair_s is not None)
        self.highlight.setVisible(highlighted is not None)
        if crosshair_s is not None:
            self.crosshair.setValue(crosshair_s)
        if highlighted:
            self.highlight.setRegion(highlighted)

    def paint(self, painter: QPainter, *_: object) -> None:
        if not self._shown:
            return
        scene, graph, scale = self._shown
        frame = Frame(self.rect(), scene.view, scale.top)
        painter.setClipRect(frame.box, Qt.ClipOperation.IntersectClip)
        _paint_bands(painter, frame, scene)
        for value, _label in scale.ticks if graph.known else scale.ticks[:1]:
            y = frame.y(value)
            colour = scene.theme.grid if value else scene.theme.border
            rule(painter, QPointF(0, y), QPointF(frame.box.right(), y), colour)
        if graph.known:
            paint_traces(painter, frame, graph.traces, scene.theme)
        else:
            reasons = (trace.origin.reason for trace in graph.traces)
            awaited = scene.stretch.open_ended and scene.stretch.load_end_s <= scene.stretch.zero_s
            text = "" if awaited else graph.absent or next(filter(None, reasons), "")
            write(painter, frame.box, text, font(12, tabular=False), scene.theme.muted, CENTRE)
        if scene.stretch.stop:
            self._paint_stop(painter, frame, scene, scene.stretch.stop)
        if graph.peak:
            _paint_peak(painter, frame, graph.peak, scene.theme)

    def _colour_pointers(self, theme: Theme) -> None:
        self.crosshair.setPen(theme.muted)
        self.highlight.setBrush(translucent(theme.text, 0.13))
        for edge in self.highlight.lines:
            edge.setPen(translucent(theme.text, 0.6))

    def _paint_stop(self, painter: QPainter, frame: Frame, scene: Scene, stop: Mark) -> None:
        theme, x = scene.theme, frame.x(stop.t_s)
        colour = theme.bad if scene.stretch.failed else theme.muted
        later = x > frame.box.right() + 1
        if not later:
            left = min(x - 1, frame.box.right() - 2)
            painter.fillRect(QRectF(left, 0, 2, frame.box.height()), QColor(colour))
        if self._names_the_stop and x >= 0:
            text = f"Later: {stop.text} →" if later else stop.text
            anchor = QPointF(min(x, frame.box.right()), _TAG_HEIGHT / 2)
            _tag(painter, frame, anchor, text, theme.surface, QColor(colour))


def _paint_bands(painter: QPainter, frame: Frame, scene: Scene) -> None:
    theme = scene.theme
    for band in scene.stretch.bands:
        left, right = frame.x(band.start_s), frame.x(band.end_s)
        if not band.in_load:
            shade = blend(theme.window, theme.surface, 0.7)
            painter.fillRect(QRectF(left, 0, right - left, frame.box.height()), shade)
        if left > 0:
            rule(painter, QPointF(left, 0), QPointF(left, frame.box.bottom()), theme.grid)


def _paint_peak(painter: QPainter, frame: Frame, peak: Mark, theme: Theme) -> None:
    if peak.value is None or not frame.view[0] <= peak.t_s <= frame.view[1]:
        return
    point = QPointF(frame.x(peak.t_s), frame.y(peak.value))
    above = QPointF(point.x(), max(_TAG_HEIGHT / 2, point.y() - _TAG_HEIGHT / 2 - 2))
    _tag(painter, frame, above, peak.text, theme.text, translucent(theme.surface, 0.85))
    painter.setPen(QPen(QColor(theme.surface), 1.5))
    painter.setBrush(QColor(theme.text))
    painter.drawEllipse(point, 3.5, 3.5)


def _tag(
    painter: QPainter, frame: Frame, anchor: QPointF, text: str, ink: str, paper: QColor
) -> None:
    """A label beside a point: to its left, if there is room."""
    small = font(SMALL_PX, bold=True, tabular=False)
    width = min(width_of(text, small) + 10, frame.box.width())
    left = anchor.x() - width - 3
    if left < 0:
        left = min(anchor.x() + 3, frame.box.right() - width)
    box = QRectF(left, anchor.y() - _TAG_HEIGHT / 2, width, _TAG_HEIGHT)
    fill_rounded(painter, box, paper, 4)
    write(painter, box, text, small, ink, CENTRE)
