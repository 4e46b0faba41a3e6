"""Times the graphs on a made-up one-hour load onto four devices, and the table of 10,000 tensors.

    python -m tests.benchmarks.window [--samples-per-s N] [--scale 2]

Times are the CPU's, so that other work on the machine does not count.
"""

import argparse
import os
import statistics
import time

import psutil
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QApplication

from loadscope._base.units import format_bytes
from loadscope._capture.run import Run
from loadscope._gui.plots.timeline import Timeline
from loadscope._gui.tensors.tab import TensorsTab
from loadscope._gui.tensors.table import Column
from loadscope._gui.theme import LIGHT, apply_theme
from tests.support.drawn_runs import full_load

FRAMES = 60
RECORDS_PER_FRAME = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples-per-s", type=float, default=5, help="what thinning leaves")
    parser.add_argument("--scale", default="1", help="2 for a screen at 200%%")
    arguments = parser.parse_args()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ["QT_SCALE_FACTOR"] = arguments.scale
    apply_theme(QApplication([]), LIGHT)
    records = full_load(3600, devices=4, tensors=10_000, samples_per_s=arguments.samples_per_s)
    print(f"{len(records):,} records; CPU milliseconds, median and slowest")
    time_graphs(records)
    time_table(records)


def time_graphs(records):
    run, grow = growing(records)
    timeline = shown(Timeline(), 1200, 600)
    timeline.set_run(Run(records[:100]))
    QApplication.processEvents()
    before_bytes = resident_bytes()
    report("open the run", lambda _: timeline.set_run(run), frames=1)
    opened_bytes = resident_bytes()
    report("live frame: read, compute, paint", lambda _: (grow(), timeline.refresh()))
    report("move the crosshair", lambda n: timeline.chart.pointed.emit(QPointF(200 + n, 100)))
    timeline.chart.pointed.emit(None)
    report("pan, zoomed to a minute", lambda n: timeline.chart.view_moved.emit((n, n + 60)))
    print(f"memory to open it: {format_bytes(opened_bytes - before_bytes)}")
    timeline.reset_zoom()
    settled_bytes = resident_bytes()
    report("300 more frames, painted whole", lambda _: paint_whole(timeline), frames=300)
    print(f"memory gained over them: {format_bytes(resident_bytes() - settled_bytes)}")
    report("zoom, with most of the run in view", lambda n: zoom(timeline, 3600 - 30 * n))
    report("zoom, from ten minutes to one", lambda n: zoom(timeline, 600 - 9 * n))
    timeline.reset_zoom()
    report("resize", lambda n: timeline.resize(1199 - n, 599 - n))
    timeline.close()


def zoom(timeline, length_s):
    timeline.chart.view_moved.emit((0, length_s))


def paint_whole(timeline):
    """As when a scale changes. A live frame otherwise paints only what is new."""
    timeline.refresh()
    for plot in timeline.chart.plots:
        plot.update()


def time_table(records):
    run, grow = growing(records)
    tab = shown(TensorsTab(), 1200, 300)
    report("table: open", lambda _: tab.set_run(run), frames=1)
    orders = list(Qt.SortOrder)
    report("table: sort", lambda n: tab.table.sortByColumn(Column(n % 8), orders[n // 8 % 2]))
    tab.table.sortByColumn(Column.RATE, orders[0])
    report("table: live frame, sorted by rate", lambda _: (grow(), tab.refresh()))
    report("table: scroll", lambda n: tab.table.verticalScrollBar().setValue(n * 100))
    report("table: filter", lambda n: tab.filter.setText(f"blk.{n}"))


def growing(records):
    held_back = FRAMES * RECORDS_PER_FRAME
    run, rest = Run(records[:-held_back]), iter(records[-held_back:])
    return run, lambda: [run.add(next(rest)) for _ in range(RECORDS_PER_FRAME)]


def shown(widget, width, height):
    widget.resize(width, height)
    widget.show()
    QApplication.processEvents()
    return widget


def report(name, step, frames=FRAMES):
    times_ms = []
    for frame in range(frames):
        start_s = time.process_time()
        step(frame)
        for _ in range(3):  # the scene posts its update, and then the view posts its paint
            QApplication.processEvents()
        times_ms.append((time.process_time() - start_s) * 1000)
    print(f"{name:36} {statistics.median(times_ms):7.1f} {max(times_ms):7.1f}")


def resident_bytes():
    return psutil.Process().memory_info().rss


if __name__ == "__main__":
    main()
