"""Values over time. Straight lines join the points, and NaN is a gap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Curve:
    times_s: Floats  # never decreasing
    values: Floats

    @property
    def known(self) -> bool:
        return bool(self.values.size) and not (
            math.isnan(self.values[-1]) and np.isnan(self.values).all()
        )

    def at(self, t_s: float) -> float | None:
        if not self.times_s.size or not self.times_s[0] <= t_s <= self.times_s[-1]:
            return None
        value = float(np.interp(t_s, self.times_s, self.values))
        return None if np.isnan(value) else value

    def held_at(self, times_s: Floats) -> Floats:
        """For an amount that starts at zero and keeps its last value."""
        if not self.times_s.size:
            return np.zeros_like(times_s)
        return np.interp(times_s, self.times_s, self.values, left=0.0)

    def between(self, start_s: float, end_s: float) -> "Curve":
        """With a point beyond each end, so that the line reaches the edges."""
        first = max(0, int(self.times_s.searchsorted(start_s)) - 1)
        last = int(self.times_s.searchsorted(end_s, side="right")) + 1
        return Curve(self.times_s[first:last], self.values[first:last])

    def extremes(self, start_s: float, end_s: float) -> tuple[float, float] | None:
        """The lowest and the highest value that is known in a span."""
        near = self.between(start_s, end_s)
        if not near.times_s.size or near.times_s[-1] < start_s or near.times_s[0] > end_s:
            return None
        at_start, at_end = np.interp((start_s, end_s), near.times_s, near.values).tolist()
        inner = near.values[1:-1]
        low = float(np.fmin(at_end, np.fmin.reduce(inner, initial=at_start)))
        high = float(np.fmax(at_end, np.fmax.reduce(inner, initial=at_start)))
        return None if math.isnan(low) else (low, high)

    def until(self, end_s: float) -> "Curve":
        count = int(self.times_s.searchsorted(end_s, side="right"))
        before = Curve(self.times_s[:count], self.values[:count])
        if (last := self.at(end_s)) is None:
            return before
        return Curve(np.append(before.times_s, end_s), np.append(before.values, last))

    def held_until(self, end_s: float) -> "Curve":
        if not self.times_s.size or self.times_s[-1] >= end_s:
            return self
        return Curve(np.append(self.times_s, end_s), np.append(self.values, self.values[-1]))


def curve(times_s: ArrayLike = (), values: ArrayLike = ()) -> Curve:
    return Curve(np.asarray(times_s, np.float64), np.asarray(values, np.float64))


def level(value: float, start_s: float, end_s: float) -> Curve:
    return curve((start_s, end_s), (value, value))


def total(amounts: Sequence[Curve]) -> Curve:
    """The sum of amounts that start at zero and keep their last value."""
    if len(amounts) <= 1:
        return amounts[0] if amounts else curve()
    times_s = np.unique(np.concatenate([amount.times_s for amount in amounts]))
    return curve(times_s, sum(amount.held_at(times_s) for amount in amounts))


class GrowingTable:
    """Rows of a time and some values, appended in amortised constant time. None becomes NaN."""

    def __init__(self, value_count: int = 1) -> None:
        self._cells = np.empty((1 + value_count, 0))
        self._length = 0

    def extend(self, rows: Floats | Sequence[Sequence[float | None]]) -> None:
        added = np.array(rows, np.float64).reshape(-1, len(self._cells)).T
        end = self._length + added.shape[1]
        if end > self._cells.shape[1]:
            larger = np.empty((len(self._cells), end + end // 4))
            larger[:, : self._length] = self._cells[:, : self._length]
            self._cells = larger
        self._cells[:, self._length : end] = added
        # Every search assumes order, which a damaged file need not have.
        recent_times_s = self._cells[0, max(0, self._length - 1) : end]
        np.maximum.accumulate(recent_times_s, out=recent_times_s)
        self._length = end

    def column(self, index: int = 0) -> Curve:
        return Curve(self._cells[0, : self._length], self._cells[1 + index, : self._length])
