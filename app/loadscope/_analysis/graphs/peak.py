"""The highest that the resident set rose during the load, and the tensor behind it."""

import numpy as np

from loadscope._analysis.facts import Facts
from loadscope._analysis.graphs.series import RunSeries
from loadscope._analysis.graphs.traces import Mark
from loadscope._base.units import MIB, format_bytes
from loadscope._capture.records import Held, PhaseStart, Use

_SAME_LEVEL_BYTES = MIB  # the kernel's counters are only this exact
_SCRATCH_SHARE = 0.02  # of the peak; a smaller scratch buffer does not explain it


def peak_of(series: RunSeries) -> Mark | None:
    """By the kernel's high-water mark, which also sees a spike between two samples."""
    facts = Facts(series.run)
    stated_bytes = facts.outcome.peak_rss_bytes if facts.outcome else None
    end_s = series.run.end_s if series.watched and stated_bytes is None else facts.end_s
    resident = series.host("rss_bytes")
    marks = np.fmax(series.host("peak_rss_bytes").values, resident.values)
    in_load = marks[: resident.between(0.0, end_s).times_s.size]
    if np.isnan(in_load).all():
        return None
    peak_bytes = float(stated_bytes or np.nanmax(in_load))
    reached = np.flatnonzero(marks >= peak_bytes - _SAME_LEVEL_BYTES)
    index = int(reached[0]) if reached.size else in_load.size - 1
    t_s = float(resident.times_s[index])
    since_s = float(resident.times_s[max(0, index - 1)])
    if index == 0 and peak_bytes > resident.values[0] + _SAME_LEVEL_BYTES:
        cause: str | None = "before sampling began"
    else:
        cause = _cause(series, since_s, t_s, peak_bytes)
    text = " · ".join(filter(None, (f"Peak {format_bytes(peak_bytes)}", cause)))
    return Mark(t_s if series.watched else min(t_s, end_s), text, peak_bytes)


def _cause(series: RunSeries, since_s: float, t_s: float, peak_bytes: float) -> str | None:
    """The peak came between these two samples."""
    scratch = [held for held in series.run.all(Held) if held.use is Use.SCRATCH]
    carried = [held for held in scratch if held.t_s <= since_s][-1:]
    during = [held for held in scratch if since_s < held.t_s <= t_s]
    largest = max(carried + during, key=lambda held: held.total_bytes, default=None)
    if (
        largest
        and largest.total_bytes >= peak_bytes * _SCRATCH_SHARE
        and (name := series.spans.name_of(largest.tensor))
    ):
        return f"{format_bytes(largest.total_bytes)} of scratch for {name}"
    names = series.spans.in_flight(t_s) or series.spans.in_flight(since_s)
    if names:
        return f"at {names[0]}"
    marks = [mark for mark in series.run.all(PhaseStart) if mark.t_s <= since_s]
    return f"during {marks[-1].phase}" if marks else None
