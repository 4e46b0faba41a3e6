"""Screenshots, exports and the bug report."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from PySide6.QtCore import QBuffer, QObject
from PySide6.QtGui import QGuiApplication, QImage, QImageWriter
from PySide6.QtWidgets import QWidget

from loadscope._capture.codec import encode
from loadscope._capture.reader import RUN_SUFFIX
from loadscope._capture.run import Run
from loadscope._gui.actions import Actions
from loadscope._gui.controllers.bench import Bench
from loadscope._gui.dialogs.common import choose_destination
from loadscope._gui.dialogs.report import ReportDialog
from loadscope._gui.widgets.toast import Toast
from loadscope._report.files import refuse_to_replace, write_whole
from loadscope._report.table import export_csv
from loadscope._report.trace import export_trace


class Sharing(QObject):
    def __init__(self, window: QWidget, bench: Bench, actions: Actions) -> None:
        super().__init__(window)
        self._window, self._bench = window, bench
        self.toast = Toast(window)
        self._about_a_run = {
            actions.report: self._report,
            actions.save_run: lambda: self._export("Save the run", RUN_SUFFIX, _save_run),
            actions.export_csv: lambda: self._export("Export CSV", ".csv", export_csv),
            actions.export_trace: lambda: self._export("Export a trace", ".json", export_trace),
        }
        for action, does in self._about_a_run.items():
            action.triggered.connect(does)
        actions.copy_screenshot.triggered.connect(self._copy_screenshot)
        actions.save_screenshot.triggered.connect(self._save_screenshot)
        bench.viewer.run_changed.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        for action in self._about_a_run:
            action.setEnabled(self._bench.viewer.run is not None)

    def _snapshot(self) -> Callable[[], Run]:
        """A live run keeps growing, so a worker thread builds its own from the records so far."""
        run = self._bench.viewer.run
        records = list(run.records) if run else []
        return lambda: Run(records)

    def _report(self) -> None:
        ReportDialog(self._window, self._bench, self._snapshot()).open()

    def _export(self, title: str, suffix: str, write: Callable[[Run, Path], object]) -> None:
        snapshot = self._snapshot()
        self._save(title, suffix, lambda path: write(snapshot(), path))

    def _screenshot(self) -> QImage:
        self.toast.hide()
        return self._window.grab().toImage()

    def _copy_screenshot(self) -> None:
        QGuiApplication.clipboard().setImage(self._screenshot())
        self.toast.say("Screenshot copied")

    def _save_screenshot(self) -> None:
        image = self._screenshot()
        self._save("Save the screenshot", ".png", lambda path: _save_image(image, path))

    def _save(self, title: str, suffix: str, write: Callable[[Path], object]) -> None:
        def save(path: Path) -> None:
            self._bench.tasks.start(
                lambda: write(path), lambda _: self.toast.say(f"Saved {path.name}")
            )

        name = f"loadscope-{datetime.now():%Y%m%d-%H%M%S}{suffix}"
        choose_destination(self._window, self._bench.preferences, title, name, save)


def _save_run(run: Run, path: Path) -> None:
    refuse_to_replace(path, is_run=True)
    write_whole(path, b"".join(map(encode, run.records)))


def _save_image(image: QImage, path: Path) -> None:
    """Through a buffer, since Qt's own writer does not say why it failed."""
    buffer = QBuffer()
    QImageWriter(buffer, b"png").write(image)
    refuse_to_replace(path)
    write_whole(path, bytes(buffer.data().data()))
