"""Finds where two frames of a plot begin to differ, since a live load adds only at the right."""

import math
from collections.abc import Sequence

import numpy as np

from loadscope._gui.plots.strokes import Shape

_LEVEL_PX = 1e-6


def first_change_x(before: Sequence[Shape], after: Sequence[Shape]) -> float:
    """Everything to the left of it is the same: infinity, if nothing has changed."""
    if len(before) != len(after):
        return -math.inf
    return min(map(_parting_x, before, after), default=math.inf)


def _parting_x(old: Shape, new: Shape) -> float:
    if (old.pen, old.fill, old.segmented) != (new.pen, new.fill, new.segmented):
        return -math.inf
    count = min(old.xs.size, new.xs.size)
    moved = np.flatnonzero((old.xs[:count] != new.xs[:count]) | (old.ys[:count] != new.ys[:count]))
    if not moved.size:
        return math.inf if old.xs.size == new.xs.size else float(new.xs[count - 1])
    first = moved[0]
    if first == 0:
        return -math.inf
    shared_y = new.ys[first - 1]
    if max(abs(old.ys[first] - shared_y), abs(new.ys[first] - shared_y)) < _LEVEL_PX:
        return float(min(old.xs[first], new.xs[first]))  # a level line only changed its length
    return float(new.xs[first - 1])
