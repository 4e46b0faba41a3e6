"""Everything to the right of the sidebar."""

from importlib import import_module
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTabWidget, QWidget

from loadscope._gui.actions import TAB_NAMES, Actions
from loadscope._gui.appearance import current_theme
from loadscope._gui.controllers.bench import Bench
from loadscope._gui.views.log_tab import LogTab
from loadscope._gui.views.runs_tab import RunsTab
from loadscope._gui.views.welcome import SampleProgress, Welcome
from loadscope._gui.widgets.banner import Banners
from loadscope._gui.widgets.buttons import action_button, menu_button
from loadscope._gui.widgets.layouts import column, lay_out, row

if TYPE_CHECKING:
    from loadscope._gui.tensors.tab import TensorsTab
    from loadscope._gui.views.run_view import RunView


class Stage(QWidget):
    """The plots are built after the first paint, since their libraries are slow to import."""

    def __init__(self, bench: Bench, actions: Actions) -> None:
        super().__init__()
        self._bench, self._viewer = bench, bench.viewer
        self.banners = Banners()
        self.sample_progress = SampleProgress(bench)
        self.welcome = Welcome(bench, actions)
        self.run_view: RunView | None = None
        self.tensors: TensorsTab | None = None
        self.runs = RunsTab(bench.history, bench.viewer)
        self.log = LogTab()
        self.report = action_button(actions.report, "Bug report", role="compact", symbol="report")
        self._top = column(self.welcome)
        self._tensors_page = column()
        self.tabs = self._build_tabs(actions)
        self._splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self._splitter.addWidget(lay_out(QWidget(), self._top))
        self._splitter.addWidget(self.tabs)
        self._splitter.setStretchFactor(0, 1)
        self._splitter.setSizes([1000, 160])
        parts = (self.banners, self.sample_progress, self._splitter)
        lay_out(self, column(*parts, spacing=8, grow=self._splitter))
        self._viewer.run_changed.connect(self._show_run)
        self._viewer.grew.connect(self._show_growth)
        actions.show_tabs.toggled.connect(self.tabs.setVisible)

    def prepare_plots(self) -> None:
        """numpy loads in a worker thread; pyqtgraph makes Qt objects, so it cannot."""
        self._bench.tasks.start(lambda: import_module("numpy"), lambda _: self._build_plots())

    def show_theme(self) -> None:
        if self.run_view and self.tensors:
            self.run_view.timeline.set_theme(current_theme())
            self.tensors.set_theme(current_theme())

    def _build_tabs(self, actions: Actions) -> QTabWidget:
        tabs = QTabWidget()
        pages = (self.runs, lay_out(QWidget(), self._tensors_page), self.log)
        for name, page, action in zip(TAB_NAMES, pages, actions.tabs, strict=True):
            tabs.addTab(page, name)
            action.triggered.connect(lambda _=False, page=page: tabs.setCurrentWidget(page))
            action.triggered.connect(lambda: actions.show_tabs.setChecked(True))
        screenshot = menu_button(
            "Screenshot", "camera", (actions.copy_screenshot, actions.save_screenshot)
        )
        tabs.setCornerWidget(lay_out(QWidget(), row(screenshot, self.report), (0, 0, 0, 4)))
        return tabs

    def _build_plots(self) -> None:
        if self.run_view:
            return
        from loadscope._gui.tensors.tab import TensorsTab
        from loadscope._gui.views.run_view import RunView

        self.run_view, self.tensors = RunView(self._viewer), TensorsTab()
        self.run_view.hide()
        self.tensors.span_selected.connect(self.run_view.timeline.highlight)
        self._top.addWidget(self.run_view)
        self._tensors_page.addWidget(self.tensors)
        self.show_theme()

    def _show_run(self) -> None:
        self._build_plots()
        assert self.run_view
        assert self.tensors
        run = self._viewer.run
        self.welcome.setVisible(run is None)
        self.run_view.setVisible(run is not None)
        self.tensors.set_run(run)
        self.log.set_run(run)

    def _show_growth(self) -> None:
        self.log.refresh()
        if self.tensors:
            self.tensors.refresh()
