"""Three plots on one time axis, under a strip of phases."""

import math
from collections.abc import Sequence

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPixmapCache, QResizeEvent
from PySide6.QtWidgets import QGraphicsItem, QWidget

from loadscope._analysis.graphs.scales import Tick, extent_of, time_ticks, value_scale
from loadscope._analysis.graphs.stretch import Span
from loadscope._analysis.graphs.traces import Graph
from loadscope._gui.plots.brush import SMALL_PX, width_of
from loadscope._gui.plots.legend import Legend
from loadscope._gui.plots.phases import PhaseStrip
from loadscope._gui.plots.plot import Plot, Scene
from loadscope._gui.theme import Theme, font

_VALUE_AXIS_WIDTH = 62
_VALUE_LABEL_GAP = 6
_TIME_AXIS_HEIGHT = 19
_RIGHT_MARGIN = 6
_ABSENT_HEIGHT = 26
_CACHE_KIB = 48 * 1024  # holds the plots on a 4K screen
_TIME_TICK_SPACING = 75
_SHORTEST_VIEW_S = 0.002


class Chart(pg.GraphicsLayoutWidget):  # type: ignore[misc]
    view_moved = Signal(object)  # by the user: the new span
    view_reset = Signal()
    pointed = Signal(object)  # where the mouse is over the plots, or None

    def __init__(self, parent: QWidget | None = None) -> None:
        self._shown: tuple[Scene, Sequence[Graph]] | None = None  # pyqtgraph resizes early
        super().__init__(parent)
        self.corner_width = 0  # kept clear, at the end of the first legend
        self.plots = [Plot(names_the_stop=row == 0) for row in range(3)]
        self.legends = [Legend() for _ in self.plots]
        self._strip = PhaseStrip()
        self._value_axes = [_Axis("left", plot) for plot in self.plots]
        self._time_axis = _Axis("bottom", self.plots[-1])
        self._lay_out()
        # The background is one opaque colour: one fill is enough, and faster than a cached picture.
        self.setCacheMode(self.CacheModeFlag.CacheNone)
        self.viewport().setAutoFillBackground(False)
        self.viewport().setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        for plot in self.plots:
            plot.sigRangeChangedManually.connect(self._report_view)

    def show_graphs(self, scene: Scene, graphs: Sequence[Graph]) -> None:
        if not self._shown or self._shown[0].theme is not scene.theme:
            self._colour(scene.theme)
        self._shown = scene, graphs
        self._strip.show_scene(scene)
        extents = [extent_of(graph, scene.view) for graph in graphs]
        for row, graph in enumerate(graphs):
            width = self.width() - _RIGHT_MARGIN - (0 if row else self.corner_width)
            self.legends[row].show_graph(scene, graph, extents[row], width)
            absent = graph.absent and not graph.known
            self.ci.layout.setRowMaximumHeight(2 + 2 * row, _ABSENT_HEIGHT if absent else 10_000)
        self.ci.layout.activate()  # a legend that wraps takes height from the plots
        scales = [
            value_scale(graph, scene.view, extent, plot.height())
            for graph, extent, plot in zip(graphs, extents, self.plots, strict=True)
        ]
        self._label_values(
            [s.ticks if g.known else () for s, g in zip(scales, graphs, strict=True)]
        )
        for plot, graph, scale in zip(self.plots, graphs, scales, strict=True):
            plot.show_graph(scene, graph, scale)
        steps = int(self.plots[0].width() / _TIME_TICK_SPACING)
        self._time_axis.show_ticks(time_ticks(scene.view, scene.stretch.zero_s, steps))

    def limit_view(self, span: Span) -> None:
        for plot in self.plots:
            plot.setLimits(xMin=span[0], xMax=span[1], minXRange=_SHORTEST_VIEW_S)

    def set_pointers(self, crosshair_s: float | None, highlighted: Span | None) -> None:
        for plot in self.plots:
            plot.set_pointers(crosshair_s, highlighted)

    def time_at(self, position: QPointF) -> float:
        return float(self.plots[0].mapSceneToView(position).x())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._shown:
            self.show_graphs(*self._shown)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        over = any(plot.sceneBoundingRect().contains(event.position()) for plot in self.plots)
        dragging = event.buttons() != Qt.MouseButton.NoButton
        self.pointed.emit(event.position() if over and not dragging else None)

    def mouseDoubleClickEvent(self, _event: QMouseEvent) -> None:
        self.view_reset.emit()

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self.pointed.emit(None)

    def _label_values(self, ticks: Sequence[Sequence[Tick]]) -> None:
        """The axes widen for a slow load's long labels, which pyqtgraph would leave out."""
        if [axis.ticks for axis in self._value_axes] == ticks:
            return
        widths = [width_of(label, font(SMALL_PX)) for each in ticks for _, label in each]
        width = max(_VALUE_AXIS_WIDTH, math.ceil(max(widths, default=0)) + _VALUE_LABEL_GAP)
        for axis, each in zip(self._value_axes, ticks, strict=True):
            axis.setWidth(width)
            axis.show_ticks(each)
        self.ci.layout.activate()

    def _report_view(self) -> None:
        shown = self._shown[0].view if self._shown else None
        views = [tuple(plot.viewRange()[0]) for plot in self.plots]
        if moved := [view for view in views if view != shown]:
            self.view_moved.emit(moved[0])

    def _lay_out(self) -> None:
        grid = self.ci.layout
        grid.setContentsMargins(0, 0, _RIGHT_MARGIN, 0)
        grid.setSpacing(0)
        self.addItem(self._strip, 0, 1)
        rows = zip(self.legends, self._value_axes, self.plots, strict=True)
        for index, (legend, axis, plot) in enumerate(rows):
            axis.setWidth(_VALUE_AXIS_WIDTH)
            plot.setMinimumHeight(1)
            self.addItem(legend, 1 + 2 * index, 0, colspan=2)
            self.addItem(axis, 2 + 2 * index, 0)
            self.addItem(plot, 2 + 2 * index, 1)
        # Moving the crosshair then redraws nothing else.
        QPixmapCache.setCacheLimit(max(QPixmapCache.cacheLimit(), _CACHE_KIB))
        cached: list[QGraphicsItem] = [*self.plots, *self.legends, self._strip]
        for item in cached:
            item.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self._time_axis.setHeight(_TIME_AXIS_HEIGHT)
        self.addItem(self._time_axis, 1 + 2 * len(self.plots), 1)

    def _colour(self, theme: Theme) -> None:
        self.setBackground(theme.surface)
        for axis in (*self._value_axes, self._time_axis):
            axis.setPen(pg.mkPen(None))
            axis.setTextPen(theme.muted)


class _Axis(pg.AxisItem):  # type: ignore[misc]
    """Labels only, at ticks of our choice."""

    def __init__(self, side: str, plot: Plot) -> None:
        super().__init__(side, linkView=plot, maxTickLength=0)
        self.ticks: Sequence[Tick] | None = None
        self.setStyle(
            tickFont=font(SMALL_PX),
            tickAlpha=0,
            tickTextOffset=_VALUE_LABEL_GAP if side == "left" else 3,
            hideOverlappingLabels=_RIGHT_MARGIN if side == "bottom" else False,
        )

    def show_ticks(self, ticks: Sequence[Tick]) -> None:
        if ticks != self.ticks:
            self.ticks = ticks
            self.setTicks([ticks])
