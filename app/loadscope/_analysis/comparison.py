"""The result of timing one model under several settings."""

from dataclasses import dataclass
from pathlib import Path

from loadscope._analysis.rules.finding import Verdict
from loadscope._capture.records import Status
from loadscope._capture.run import Run
from loadscope._plan.options import LoadSettings


@dataclass(frozen=True, slots=True)
class Variant:
    """One combination to time."""

    label: str  # names only what varies: "no mmap, vidmem off"
    settings: LoadSettings
    binary: Path | None = None  # the user's llama.cpp; the loader is then WATCH


@dataclass(frozen=True, slots=True)
class Skipped:
    label: str
    reason: str


@dataclass(frozen=True, slots=True)
class Spread:
    median: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Row:
    variant: Variant
    status: Status  # FAILED if any of its loads failed; CANCELLED if none ran to its end
    error: str | None
    load_count: int  # the loads behind the figures
    seconds: Spread | None
    bytes_per_s: Spread | None
    peak_rss_bytes: Spread | None
    peak_vram_bytes: Spread | None
    run: Run | None  # the load with the median time, or the one that failed
    path: Path | None  # where that run is saved
    remark: str | None = None  # where the loads did not go as asked, such as a fallback
    rank: int | None = None  # from 1; shared by the rows that tie; None unless the status is OK
    tied: bool = False

    @property
    def label(self) -> str:
        return self.variant.label


@dataclass(frozen=True, slots=True)
class Comparison:
    title: str  # as in a Summary
    rows: tuple[Row, ...]  # fastest first, and the failures last; cold rows are ranked apart
    skipped: tuple[Skipped, ...]
    verdict: Verdict
    repeat: int
    cancelled: bool = False

    @property
    def runs(self) -> list[tuple[str, Run]]:
        """One for each row that has one, with the row's label."""
        return [(row.label, row.run) for row in self.rows if row.run]
