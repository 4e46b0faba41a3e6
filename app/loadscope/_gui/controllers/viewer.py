"""Which run the window shows, and which others lie over it."""

import time
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from loadscope._capture.records import Note, Topic
from loadscope._capture.run import Run
from loadscope._gui.controllers.history import Entry, History, entry_of
from loadscope._gui.controllers.recorder import Recorder
from loadscope._gui.controllers.tasks import Latest, Tasks

_SUMMARY_INTERVAL_S = 0.05
_SUMMARY_SHARE = 0.05  # of the GUI thread's time, however long the run has become


class Viewer(QObject):
    run_changed = Signal()
    grew = Signal()
    entry_changed = Signal()  # the same run, summarised again
    overlays_changed = Signal()
    not_saved = Signal(str)

    def __init__(self, tasks: Tasks, recorder: Recorder, history: History) -> None:
        super().__init__(tasks)
        self.run: Run | None = None
        self.entry: Entry | None = None
        self.ticked: dict[Path, Run | None] = {}  # None while it is being read
        self._tasks = tasks
        self._recorder = recorder
        self._history = history
        self._opening = Latest(tasks)
        self._next_summary_s = 0.0
        recorder.started.connect(self._show_live)
        recorder.grew.connect(self._follow_live)
        recorder.finished.connect(self._finish_live)
        history.removed.connect(self._forget)

    @property
    def overlays(self) -> list[tuple[Entry, Run]]:
        entries = self._history.entries
        shown = self.entry.path if self.entry else None
        return [(entries[path], run) for path, run in self.ticked.items() if run and path != shown]

    def show(self, entry: Entry, run: Run) -> None:
        self._opening.drop()
        self._history.add(entry)
        self.entry, self.run = entry, run
        self.run_changed.emit()
        self.overlays_changed.emit()

    def show_together(self, runs: Sequence[tuple[Entry, Run]]) -> None:
        """Shows the first, and lays the others over it."""
        for entry, _ in runs:
            self._history.add(entry)
        self.ticked = {entry.path: run for entry, run in runs}
        self.show(*runs[0])

    def open(self, entry: Entry) -> None:
        if self.entry and entry.path == self.entry.path:
            self._opening.drop()
        else:
            entries = self._history.entries  # a live run may end while it is being fetched
            self._opening.start(
                entry.read, lambda run: self.show(entries.get(entry.path, entry), run)
            )

    def tick(self, entry: Entry, ticked: bool) -> None:
        if ticked:
            self.ticked[entry.path] = None
            self._tasks.start(
                entry.read,
                lambda run: self._overlay(entry.path, run),
                lambda error: self._cannot_overlay(entry, error),
            )
        else:
            self.ticked.pop(entry.path, None)
        self.overlays_changed.emit()

    def untick_all(self) -> None:
        self.ticked.clear()
        self.overlays_changed.emit()

    def _overlay(self, path: Path, run: Run) -> None:
        if path not in self.ticked:
            return
        self.ticked[path] = run
        if self.run is None:
            self.show(self._history.entries[path], run)
        else:
            self.overlays_changed.emit()

    def _cannot_overlay(self, entry: Entry, error: Exception) -> None:
        self.tick(entry, False)
        self._tasks.failed.emit(error)

    def _forget(self, path: Path) -> None:
        self.ticked.pop(path, None)
        if self.entry and self.entry.path == path:
            self.entry = self.run = None
            self.run_changed.emit()
        self.overlays_changed.emit()

    def _show_live(self) -> None:
        self.show(self._live_entry(), self._recorder.run)

    def _follow_live(self) -> None:
        if time.monotonic() >= self._next_summary_s:
            self._update(self._live_entry())
        if self.run is self._recorder.run:
            self.grew.emit()

    def _finish_live(self) -> None:
        self._update(self._live_entry())
        if self.run is self._recorder.run:
            self.grew.emit()
        self.overlays_changed.emit()

    def _update(self, entry: Entry) -> None:
        self._history.add(entry)
        if self.run is self._recorder.run:
            self.entry = entry
            self.entry_changed.emit()

    def _live_entry(self) -> Entry:
        run, live = self._recorder.run, self._recorder.live
        assert live
        unsaved = next((note for note in run.all(Note) if note.topic is Topic.NOT_SAVED), None)
        if unsaved and not self._recorder.busy:
            self.not_saved.emit(unsaved.text)
        start_s = time.monotonic()
        entry = entry_of(live.path, run, hold=bool(unsaved), live=self._recorder.busy)
        cost_s = time.monotonic() - start_s
        self._next_summary_s = start_s + max(_SUMMARY_INTERVAL_S, cost_s / _SUMMARY_SHARE)
        return entry
