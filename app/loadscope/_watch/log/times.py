"""When a line was printed, from whichever stamps llama.cpp and its wrappers put before it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

_SHORTEST_SPAN_IN_TICKS = 10  # so that a coarse clock is wrong by a tenth at most
_RESTART_S = 1.0  # threads print a little out of order; a larger step back is a new clock
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

# llama.cpp's own: minutes.seconds.milliseconds.microseconds since it started, and a level.
_OWN = re.compile(r"(?<!\d)(\d{1,7})\.(\d\d)\.(\d{3})\.(\d{3}) [DIWET]\b")
_PORT = re.compile(r"\[ *(\d{2,5})\] *\.*$")
_TIME = r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?"
_ISO = re.compile(rf"(?P<key>time=)?(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d)[T ]{_TIME}")
_JOURNAL = re.compile(rf"\W*(?P<key>)(?P<year>)(?P<month>\S+) +(?P<day>\d\d?) {_TIME}")
_PREFIX_CHARACTERS = 160


@dataclass(frozen=True, slots=True)
class Moment:
    t_s: float
    tick_s: float | None  # how fine the clock behind it is; None: carried over from a line before
    own_s: float | None = None  # llama.cpp's own stamp, which no pipe has delayed
    live: bool = False  # timed by its arrival, and so on another clock than a stamped line


NO_TIME = Moment(0.0, None)


def span_s(start: Moment, end: Moment) -> float | None:
    """None if the log cannot tell."""
    if start.own_s is not None and end.own_s is not None and end.own_s >= start.own_s:
        return round(end.own_s - start.own_s, 6)
    if start.tick_s is None or end.tick_s is None or start.live != end.live:
        return None
    seconds = round(end.t_s - start.t_s, 6)
    shortest_s = max(start.tick_s, end.tick_s) * _SHORTEST_SPAN_IN_TICKS
    return seconds if seconds > 0 and seconds >= shortest_s else None


def arrival(line: str, t_s: float, tick_s: float) -> Moment:
    """For a line whose place on the run's clock is when it reached us."""
    own = _OWN.search(line, 0, _PREFIX_CHARACTERS)
    return Moment(t_s, tick_s, _own_seconds(own) if own else None, live=True)


class StampClock:
    """Joins the stamps of a finished log into one clock that starts at zero and never goes back."""

    def __init__(self) -> None:
        self._t_s = 0.0
        self._offsets_s: dict[str, float] = {}
        self._latest_s: dict[str, float] = {}
        self._has_own_stamps = False

    def read(self, line: str) -> Moment:
        if own := _OWN.search(line, 0, _PREFIX_CHARACTERS):
            self._has_own_stamps = True
            port = _PORT.search(line, 0, own.start())  # each of a router's children has a clock
            own_s = _own_seconds(own)
            return Moment(self._advance(f"own {port[1] if port else ''}", own_s), 1e-6, own_s)
        stamps = [] if self._has_own_stamps else _wall_stamps(line[:_PREFIX_CHARACTERS])
        if not stamps:
            return Moment(self._t_s, None)
        tick_s, clock, stamp_s = min(stamps)
        return Moment(self._advance(clock, stamp_s), tick_s)

    def _advance(self, clock: str, stamp_s: float) -> float:
        if clock not in self._latest_s or stamp_s < self._latest_s[clock] - _RESTART_S:
            self._offsets_s[clock] = self._t_s - stamp_s
        self._latest_s[clock] = stamp_s
        self._t_s = max(self._t_s, round(stamp_s + self._offsets_s[clock], 6))
        return self._t_s


def _own_seconds(stamp: re.Match[str]) -> float:
    minutes, seconds, milliseconds, microseconds = map(int, stamp.groups())
    return minutes * 60 + seconds + milliseconds / 1e3 + microseconds / 1e6


def _wall_stamps(prefix: str) -> list[tuple[float, str, float]]:
    """(tick, clock, seconds). Clocks are kept apart, since their time zones may differ."""
    stamps = []
    for stamp in (_JOURNAL.match(prefix), *_ISO.finditer(prefix)):
        if stamp and (seconds := _wall_seconds(stamp)) is not None:
            tick_s = 10.0 ** -len(stamp["fraction"] or "")
            stamps.append((tick_s, f"wall {stamp['key']}", seconds))
    return stamps


def _wall_seconds(stamp: re.Match[str]) -> float | None:
    # journald prints no year, and the month in the user's language.
    name = stamp["month"]
    month = int(name) if name.isdecimal() else _MONTHS.index(name) + 1 if name in _MONTHS else 1
    day, hour, minute, second = map(int, stamp.group("day", "hour", "minute", "second"))
    try:
        moment = datetime(int(stamp["year"] or 2000), month, day, hour, minute, second, tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return moment.timestamp() + float(f"0.{stamp['fraction'] or 0}")
