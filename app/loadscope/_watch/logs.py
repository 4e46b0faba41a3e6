"""Makes a run of a log: a file, one that is still growing, or pasted text."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice, takewhile
from pathlib import Path

from loadscope._base.errors import InputError
from loadscope._base.units import MIB, format_bytes
from loadscope._capture.cards import new_header
from loadscope._capture.records import Record
from loadscope._capture.watching import Program, WatchMode
from loadscope._plan.options import Loader
from loadscope._watch.feeds import Feed, FileFeed, LogFile, standard_input
from loadscope._watch.log.decoding import LineDecoder
from loadscope._watch.log.parser import LogParser
from loadscope._watch.log.times import NO_TIME, StampClock
from loadscope._watch.reading import Ending, Reading
from loadscope._watch.session import NEVER, STANDARD_INPUT, StopWhen, WatchSession

_GLANCE_LINES = 20_000
_MAX_STREAM_BYTES = 256 * MIB
_NOT_TEXT = {
    b"GGUF": ("a model", "Load it instead."),
    b"\x1f\x8b": ("compressed", "Unpack it first."),
    b"PK\x03\x04": ("a zip archive", "Unpack it first."),
    b'{"type":"loadscope-run"': ("a Loadscope run", "Open it as one, or use `loadscope show`."),
}


class LogSession(WatchSession):
    """It may be anyone's log, so nothing of this machine goes into the run."""

    def __init__(
        self,
        source: Path | str,
        follow: bool = False,
        stop: StopWhen = NEVER,
        path: Path | None = None,
    ) -> None:
        """`source` is a file, STANDARD_INPUT or the text itself. Raises InputError."""
        super().__init__(stop, path, source if isinstance(source, Path) else None)
        self._follows = follow and isinstance(source, Path)
        self._source = _open(source, follow)
        if not self._follows and not _holds_a_load(self._all_lines()):
            name = source if isinstance(self._source, LogFile) else "That text"
            raise InputError(
                f"{name} holds no model load that Loadscope knows.",
                "Give the output of llama.cpp (run with -lv 4), Ollama, KoboldCpp or LM Studio, "
                "from the start of the load.",
            )

    def _watch(self) -> Generator[Record, None, None]:
        yield new_header(Loader.WATCH, None)
        reading = Reading(Program(WatchMode.LOG))
        yield reading.program
        source = self._source
        lines = source.new_lines(last=not self._follows) if isinstance(source, LogFile) else source
        yield from reading.read_last_load(
            self._all_lines(), self._until_cancelled(lines), StampClock().read
        )
        ended, t_s = not self._cancelled.is_set(), reading.t_s
        if self._follows:
            self._start_clock(at_s=t_s)
            with closing(self._open_feed()) as feed:
                ended = yield from self._follow(reading, feed, lambda: not feed.ended)
            t_s = self._clock()
        yield from reading.finish()
        yield from reading.conclude(t_s, Ending.CUT_OFF if ended else Ending.STOPPED, None)

    def _open_feed(self) -> Feed:
        if isinstance(self._source, LogFile):
            return FileFeed(self._source, self._clock)
        return standard_input(self._clock)

    def _all_lines(self) -> Iterator[str]:
        source = self._source
        return self._until_cancelled(source.peek() if isinstance(source, LogFile) else source)

    def _until_cancelled(self, lines: Iterable[str]) -> Iterator[str]:
        return takewhile(lambda _: not self._cancelled.is_set(), lines)


def looks_like_log(source: Path | str) -> bool:
    """Judges a file or pasted text by its first lines. Never raises."""
    try:
        if isinstance(source, Path) and not source.is_file():
            return False
        opened = _open(source, follow=False)
    except (InputError, OSError):
        return False
    lines = opened.peek() if isinstance(opened, LogFile) else opened
    return _holds_a_load(islice(lines, _GLANCE_LINES))


def _open(source: Path | str, follow: bool) -> LogFile | list[str]:
    if isinstance(source, str):
        return LineDecoder().feed(source.encode(errors="replace"), last=True)
    if source == STANDARD_INPUT:
        return [] if follow else _read_stream(0)
    if source.is_fifo():  # as from <(journalctl), which can be read only once
        return _read_stream(source)
    file = LogFile(source)
    with source.open("rb") as opened:
        head = opened.read(max(map(len, _NOT_TEXT)))
    for magic, (what, way_out) in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{source} is {what}, not a plain log.", way_out)
    return file


def _read_stream(source: Path | int) -> list[str]:
    with open(source, "rb", closefd=isinstance(source, Path)) as stream:
        content = stream.read(_MAX_STREAM_BYTES + 1)
    if len(content) > _MAX_STREAM_BYTES:
        raise InputError(
            f"That stream is longer than {format_bytes(_MAX_STREAM_BYTES)}.", "Save it to a file."
        )
    return LineDecoder().feed(content, last=True)


def _holds_a_load(lines: Iterable[str]) -> bool:
    parser = LogParser(Program(WatchMode.LOG))
    for line in lines:
        parser.feed(line, NO_TIME)
        if parser.attempts.real.confirmed:
            return True
    parser.finish()
    return parser.attempts.real.confirmed
