"""One plot: its grid, phase bands, traces and marks. pyqtgraph's view box pans and zooms it."""

import math
from dataclasses import dataclass
from functools import cached_property

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from loadscope._analysis.graphs.scales import ValueScale
from loadscope._analysis.graphs.stretch import Span, Stretch
from loadscope._analysis.graphs.traces import Graph, Mark
from loadscope._gui.plots.brush import CENTRE, SMALL_PX, blend, fill_rounded, rule, width_of, write
from loadscope._gui.plots.changes import first_change_x
from loadscope._gui.plots.strokes import PEN_REACH_PX, Frame, Shape, paint_shapes, shapes_of
from loadscope._gui.theme import Theme, font, translucent

_TAG_HEIGHT = 16


@dataclass(frozen=True, slots=True)
class Scene:
    """What the three plots have in common."""

    theme: Theme
    view: Span
    stretch: Stretch


@dataclass(frozen=True, slots=True)
class _Setting:
    """All that a plot paints besides its traces."""

    theme: Theme
    frame: Frame
    grid: tuple[float, ...]
    bands: tuple[tuple[float, float | None], ...]  # the start, and the end if it is shaded
    notice: str | None  # in place of the traces
    stop: Mark | None
    failed: bool
    peak: Mark | None


class _Drawing:
    def __init__(self, box: QRectF, scene: Scene, graph: Graph, scale: ValueScale) -> None:
        stretch, known = scene.stretch, graph.known
        self._traces = graph.traces if known else ()
        self.setting = _Setting(
            theme=scene.theme,
            frame=Frame(box, scene.view, scale.top),
            grid=tuple(value for value, _label in (scale.ticks if known else scale.ticks[:1])),
            bands=tuple((b.start_s, None if b.in_load else b.end_s) for b in stretch.bands),
            notice=None if known else _why_empty(stretch, graph),
            stop=stretch.stop,
            failed=stretch.failed,
            peak=graph.peak,
        )

    @cached_property
    def shapes(self) -> list[Shape]:
        return shapes_of(self.setting.frame, self._traces, self.setting.theme)


class Plot(pg.ViewBox):  # type: ignore[misc]
    def __init__(self, *, names_the_stop: bool) -> None:
        super().__init__(enableMenu=False, defaultPadding=0)
        self.setMouseEnabled(x=True, y=False)
        self.disableAutoRange()
        self._names_the_stop = names_the_stop
        self._shown: tuple[Scene, Graph, ValueScale] | None = None
        self._drawing: _Drawing | None = None
        self._awaits_paint = False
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
        before, self._drawing = self._drawing, _Drawing(self.rect(), *self._shown)
        self._repaint_changes(before, self._drawing)

    def set_pointers(self, crosshair_s: float | None, highlighted: Span | None) -> None:
        self.crosshair.setVisible(crosshair_s is not None)
        self.highlight.setVisible(highlighted is not None)
        if crosshair_s is not None:
            self.crosshair.setValue(crosshair_s)
        if highlighted:
            self.highlight.setRegion(highlighted)

    def paint(self, painter: QPainter, *_: object) -> None:
        if not self._shown or not self._drawing:
            return
        if self._drawing.setting.frame.box != self.rect():
            self._drawing = _Drawing(self.rect(), *self._shown)
        self._awaits_paint = False
        setting = self._drawing.setting
        frame, theme = setting.frame, setting.theme
        painter.setClipRect(frame.box, Qt.ClipOperation.IntersectClip)
        _paint_bands(painter, setting)
        for value in setting.grid:
            y = frame.y(value)
            colour = theme.grid if value else theme.border
            rule(painter, QPointF(0, y), QPointF(frame.box.right(), y), colour)
        paint_shapes(painter, frame, self._drawing.shapes)
        if setting.notice:
            write(painter, frame.box, setting.notice, font(12, tabular=False), theme.muted, CENTRE)
        if setting.stop:
            self._paint_stop(painter, setting, setting.stop)
        if setting.peak:
            _paint_peak(painter, frame, setting.peak, theme)

    def _repaint_changes(self, before: _Drawing | None, after: _Drawing) -> None:
        left, box = -math.inf, self.boundingRect()
        # At 125% or 150%, Qt would patch its cached picture a fraction of a pixel off.
        whole_pixels = self.getViewWidget().devicePixelRatioF().is_integer()
        # A hidden or minimised plot must not work out shapes, nor pile up patches.
        if whole_pixels and not self._awaits_paint and before and before.setting == after.setting:
            left = first_change_x(before.shapes, after.shapes) - PEN_REACH_PX
        if left >= box.right():
            return
        self._awaits_paint = True
        if left > 0:
            box.setLeft(left)
            self.update(box)
        else:
            self.update()

    def _colour_pointers(self, theme: Theme) -> None:
        self.crosshair.setPen(theme.muted)
        self.highlight.setBrush(translucent(theme.text, 0.13))
        for edge in self.highlight.lines:
            edge.setPen(translucent(theme.text, 0.6))

    def _paint_stop(self, painter: QPainter, setting: _Setting, stop: Mark) -> None:
        theme, frame = setting.theme, setting.frame
        x = frame.x(stop.t_s)
        colour = theme.bad if setting.failed else theme.muted
        later = x > frame.box.right() + 1
        if not later:
            left = min(x - 1, frame.box.right() - 2)
            painter.fillRect(QRectF(left, 0, 2, frame.box.height()), QColor(colour))
        if self._names_the_stop and x >= 0:
            text = f"Later: {stop.text} →" if later else stop.text
            anchor = QPointF(min(x, frame.box.right()), _TAG_HEIGHT / 2)
            _tag(painter, frame, anchor, text, theme.surface, QColor(colour))


def _why_empty(stretch: Stretch, graph: Graph) -> str:
    reasons = (trace.origin.reason for trace in graph.traces)
    awaited = stretch.open_ended and stretch.load_end_s <= stretch.zero_s
    return "" if awaited else graph.absent or next(filter(None, reasons), "")


def _paint_bands(painter: QPainter, setting: _Setting) -> None:
    theme, frame = setting.theme, setting.frame
    for start_s, shaded_until_s in setting.bands:
        left = frame.x(start_s)
        if shaded_until_s is not None:
            box = QRectF(left, 0, frame.x(shaded_until_s) - left, frame.box.height())
            painter.fillRect(box, blend(theme.window, theme.surface, 0.7))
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
