"""Three plots on one time axis, under a strip of phases."""

from collections.abc import Sequence

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from loadscope._analysis.graphs.scales import time_ticks, value_scale
from loadscope._analysis.graphs.stretch import Span
from loadscope._analysis.graphs.traces import Graph
from loadscope._gui.plots.brush import SMALL_PX
from loadscope._gui.plots.legend import Legend
from loadscope._gui.plots.phases import PhaseStrip
from loadscope._gui.plots.plot import TAG_HEIGHT, Plot, Scene
from loadscope._gui.theme import Theme, font

_VALUE_AXIS_WIDTH = 62
_TIME_AXIS_HEIGHT = 19
_RIGHT_MARGIN = 6
_TIME_TICK_SPACING = 75
_VALUE_TICK_SPACING = 24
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
        self._value_axes = [_axis("left", plot) for plot in self.plots]
        self._time_axis = _axis("bottom", self.plots[-1])
        self._lay_out()
        for plot in self.plots:
            plot.sigRangeChangedManually.connect(self._report_view)

    def show_graphs(self, scene: Scene, graphs: Sequence[Graph]) -> None:
        if not self._shown or self._shown[0].theme is not scene.theme:
            self._colour(scene.theme)
        self._shown = scene, graphs
        self._strip.show_scene(scene)
        for row, (legend, graph) in enumerate(zip(self.legends, graphs, strict=True)):
            width = self.width() - _RIGHT_MARGIN - (0 if row else self.corner_width)
            legend.show_graph(scene, graph, width)
        self.ci.layout.activate()
        for plot, axis, graph in zip(self.plots, self._value_axes, graphs, strict=True):
            height = max(plot.height(), 3 * TAG_HEIGHT)
            steps = min(4, max(2, int(height / _VALUE_TICK_SPACING)))
            scale = value_scale(graph, scene.view, steps, room=(TAG_HEIGHT - 2) / height)
            plot.show_graph(scene, graph, scale)
            axis.setTicks([scale.ticks if any(t.curve.known for t in graph.traces) else []])
        steps = int(self.plots[0].width() / _TIME_TICK_SPACING)
        self._time_axis.setTicks([time_ticks(scene.view, scene.stretch.zero_s, steps)])

    def limit_view(self, span: Span) -> None:
        for plot in self.plots:
            plot.setLimits(xMin=span[0], xMax=span[1], minXRange=_SHORTEST_VIEW_S)

    def set_pointers(self, crosshair_s: float | None, highlighted: Span | None) -> None:
        for plot in self.plots:
            plot.crosshair_s, plot.highlighted = crosshair_s, highlighted
            plot.update()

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
        self._time_axis.setHeight(_TIME_AXIS_HEIGHT)
        self.addItem(self._time_axis, 1 + 2 * len(self.plots), 1)

    def _colour(self, theme: Theme) -> None:
        self.setBackground(theme.surface)
        for axis in (*self._value_axes, self._time_axis):
            axis.setPen(pg.mkPen(None))
            axis.setTextPen(theme.muted)


def _axis(side: str, plot: Plot) -> pg.AxisItem:
    axis = pg.AxisItem(side, linkView=plot, maxTickLength=0)
    axis.setStyle(
        tickFont=font(SMALL_PX),
        tickAlpha=0,
        tickTextOffset=6 if side == "left" else 3,
        hideOverlappingLabels=side == "bottom" and 12,
        textFillLimits=[(0, 2.0)],
    )
    return axis
