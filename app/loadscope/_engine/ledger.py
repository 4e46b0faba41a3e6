"""Turns the landings of chunks into records, away from the threads that copy."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from loadscope._capture.records import Landed, TensorProgress, TensorSpan
from loadscope._engine.chunks import Chunk
from loadscope._engine.context import Context

# Landings closer together than this share of the time so far are merged, which keeps a run's size
# to the logarithm of its length.
_RESOLUTION = 1 / 4000
_LANDINGS_PER_TURN = 16


class Ledger:
    """Readers call `landed`; one other thread calls `flush`."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._landings: deque[tuple[float, float, str, Chunk]] = deque()
        self._totals_bytes: Counter[str] = Counter()
        self._chunks_left: dict[int, int] = {}  # by tensor
        self._starts_s: dict[int, float] = {}
        self._last_s = 0.0
        self.unflushed_bytes = 0  # roughly, since readers add to it without a lock
        self.in_flight: Chunk | None = None

    @property
    def total_bytes(self) -> int:
        return self._totals_bytes.total()

    def expect(self, chunks: Iterable[Chunk]) -> None:
        self._chunks_left.update(Counter(spot.number for each in chunks for spot in each.spots))

    def landed(self, buffer: str, chunk: Chunk, start_s: float) -> None:
        self._landings.append((self._context.now_s(), start_s, buffer, chunk))
        self.unflushed_bytes += chunk.payload_bytes

    def flush(self) -> None:
        self.unflushed_bytes = 0
        batch = [self._landings.popleft() for _ in range(len(self._landings))]
        if not batch:
            return
        batch.sort(key=lambda landing: landing[0])
        points: defaultdict[str, dict[int, tuple[float, int]]] = defaultdict(dict)
        finished = []
        resolution_s = batch[-1][0] * _RESOLUTION
        for count, (end_s, start_s, buffer, chunk) in enumerate(batch, 1):
            if count % _LANDINGS_PER_TURN == 0:
                time.sleep(0)  # lets in the readers, which cannot start a chunk without the GIL
            # A reader can be held up between reading the clock and handing in.
            end_s = self._last_s = max(round(end_s, 6), self._last_s)
            if buffer not in self._totals_bytes:
                points[buffer][-1] = round(start_s, 6), 0
            self._totals_bytes[buffer] += chunk.payload_bytes
            points[buffer][int(end_s / resolution_s)] = end_s, self._totals_bytes[buffer]
            finished += self._finished_by(chunk, round(start_s, 6), end_s)
        for buffer, by_bin in points.items():
            times_s, totals_bytes = zip(*by_bin.values(), strict=True)
            self._context.emit(Landed(buffer, times_s, totals_bytes))
        current = self.in_flight.spots[-1].number if self.in_flight else None
        in_flight = current if current in self._chunks_left else None
        self._context.emit(TensorProgress(self._context.stamp_s(), tuple(finished), in_flight))

    def _finished_by(self, chunk: Chunk, start_s: float, end_s: float) -> list[TensorSpan]:
        finished = []
        for spot in chunk.spots:
            first_s = min(start_s, self._starts_s.pop(spot.number, start_s))
            if left := self._chunks_left.pop(spot.number) - 1:
                self._chunks_left[spot.number], self._starts_s[spot.number] = left, first_s
            else:
                finished.append(TensorSpan(spot.number, first_s, end_s))
        return finished
