"""A run's title, chips and headline figures."""

from collections.abc import Callable

from PySide6.QtWidgets import QGridLayout, QWidget

from loadscope._analysis.summary import Summary, time_parts
from loadscope._base.units import UNKNOWN, format_bytes, format_rate, format_seconds
from loadscope._capture.readings import Source
from loadscope._capture.records import Status, TimeSplit
from loadscope._capture.run import Run
from loadscope._gui.widgets.bars import Dot, Paint, Part, StackedBar
from loadscope._gui.widgets.labels import ElidedLabel, Label, Tone, tooltip
from loadscope._gui.widgets.layouts import STRETCH, Card, clear, column, lay_out, row
from loadscope._plan.options import Loader

PENDING = "–"

_TILE_MARGINS = (12, 7, 12, 7)
_PART_PAINTS: tuple[Paint, ...] = (
    lambda theme: theme.disabled,
    lambda theme: theme.devices[2],
    lambda theme: theme.disk,
    lambda theme: theme.host,
    lambda theme: theme.devices[0],
)
_PART_NAMES = ("Open", "Allocate", "Disk wait", "Copy", "GPU wait")


class Tile(Card):
    def __init__(self, name: str, meaning: str, spell: Callable[[float | None], str]) -> None:
        super().__init__()
        self.figure = Label(PENDING, "figure")
        self._meaning = meaning
        self._spell = spell
        self.setMinimumWidth(112)
        lay_out(self, column(Label(name, "caption"), self.figure, spacing=0), _TILE_MARGINS)

    def show_value(self, value: float | None, live: bool, why_unknown: str) -> None:
        known = value is not None
        self.figure.setText(self._spell(value) if known else PENDING if live else UNKNOWN)
        self.figure.setEnabled(known)
        self.setToolTip(tooltip(self._meaning if known or live else why_unknown))


class TimeSplitTile(Card):
    def __init__(self) -> None:
        super().__init__()
        self._bar = StackedBar()
        self._caption = ElidedLabel(role="caption")
        self._keys = [ElidedLabel(role="small") for _ in _PART_NAMES]
        self._legend = QWidget()
        grid = QGridLayout()
        grid.setSpacing(4)
        for index, (key, paint) in enumerate(zip(self._keys, _PART_PAINTS, strict=True)):
            grid.addLayout(row(Dot(paint), key, spacing=4, grow=key), index // 3, index % 3)
            grid.setColumnStretch(index % 3, 1)
        grid.setVerticalSpacing(0)
        lay_out(self._legend, grid)
        content = column(STRETCH, self._bar, self._legend, self._caption, STRETCH, spacing=4)
        lay_out(self, content, (12, 4, 12, 2))

    def show_split(self, split: TimeSplit | None, why_unknown: str) -> None:
        parts = time_parts(split) if split else {}
        self._bar.set_parts([Part(*each) for each in zip(parts.values(), _PART_PAINTS)])  # noqa: B905
        self._legend.setVisible(bool(parts))
        self._caption.setVisible(not parts)
        self._caption.setText(why_unknown)
        for key, name, (meaning, seconds) in zip(
            self._keys, _PART_NAMES, parts.items(), strict=False
        ):
            key.setText(f"{name} {format_seconds(seconds)}")
            key.setToolTip(tooltip(f"The load spent {format_seconds(seconds)} {meaning}."))


class Header(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title = ElidedLabel(role="title")
        self.chips: tuple[tuple[str, Tone], ...] = ()
        self.seconds = Tile(
            "Load time", "From opening the devices until the last byte landed.", format_seconds
        )
        self.rate = Tile("Throughput", "The bytes loaded, over the whole load time.", format_rate)
        self.ram = Tile(
            "Peak RAM",
            "The most host memory that the loading process held, mapped file pages included.",
            format_bytes,
        )
        self.vram = Tile(
            "Peak VRAM", "The most video memory that this load held, on all devices.", format_bytes
        )
        self._split = TimeSplitTile()
        self._chip_row = row(spacing=5)
        tiles = row(spacing=8)
        for tile in (self.seconds, self.rate, self.ram, self.vram):
            tiles.addWidget(tile, 1)
        tiles.addWidget(self._split, 3)
        top = row(self.title, self._chip_row, spacing=12, grow=self.title)
        lay_out(self, column(top, tiles, spacing=7))

    def show_summary(self, summary: Summary, run: Run, live: bool) -> None:
        self.title.setText(summary.title)
        self._show_chips(_chips_of(summary))
        watched = summary.loader is Loader.WATCH
        untimed = (
            "Only a log with times tells when another program's load starts and ends."
            if watched
            else "The run ended before this could be measured."
        )
        self.seconds.show_value(summary.seconds, live, untimed)
        self.rate.show_value(summary.bytes_per_s, live, untimed)
        self.ram.show_value(summary.peak_rss_bytes, live, _why_unknown(run, "rss_bytes"))
        self.vram.show_value(summary.peak_vram_bytes, live, _why_unknown(run, "process_bytes"))
        self._split.show_split(summary.time_split, _why_no_split(summary, live))

    def _show_chips(self, chips: tuple[tuple[str, Tone], ...]) -> None:
        if chips != self.chips:
            self.chips = chips
            clear(self._chip_row)
            for text, tone in chips:
                chip = Label(text, "chip")
                chip.set_tone(tone)
                self._chip_row.addWidget(chip)


def _chips_of(summary: Summary) -> tuple[tuple[str, Tone], ...]:
    chips = [(text, Tone.WARNING if "asked for" in text else Tone.PLAIN) for text in summary.chips]
    if summary.verified is not None:
        chips.append(("verified", Tone.GOOD) if summary.verified else ("bytes differ", Tone.BAD))
    return tuple(chips)


def _why_unknown(run: Run, field: str) -> str:
    reasons = (each.reason for each in run.all(Source) if field in each.fields and each.reason)
    return "\n".join(dict.fromkeys(reasons)) or "This run holds no such reading."


def _why_no_split(summary: Summary, live: bool) -> str:
    if summary.loader is Loader.WATCH:
        return "Where another program's time goes cannot be seen from outside."
    if live and summary.status is Status.INTERRUPTED:
        return "Where the time went is known when the load ends."
    return "Where the time went is unknown: the load did not finish."
