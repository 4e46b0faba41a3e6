"""Reduces a curve to what a row of pixels can show, without losing a spike."""

import numpy as np

from loadscope._analysis.graphs.curves import Curve


def envelope(whole: Curve, start_s: float, end_s: float, columns: int) -> Curve:
    """Four points a column at most: the first, the lowest, the highest and the last.

    A column is a gap only if nothing in it is known.
    """
    visible = whole.between(start_s, end_s)
    times_s, values = visible.times_s, visible.values
    if times_s.size <= 2 * columns:
        return visible
    edges = np.empty(columns + 3, np.intp)
    edges[0], edges[-1] = 0, times_s.size
    edges[1:-1] = times_s.searchsorted(
        start_s + np.arange(columns + 1) * ((end_s - start_s) / columns)
    )
    occupied = edges[1:] > edges[:-1]
    firsts, lasts = edges[:-1][occupied], edges[1:][occupied] - 1
    lows, highs = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    kept_s, kept = np.empty((2, firsts.size, 4))
    kept_s[:, 0], kept_s[:, 3] = times_s[firsts], times_s[lasts]
    kept_s[:, 1] = kept_s[:, 2] = (kept_s[:, 0] + kept_s[:, 3]) / 2
    kept[:, 0], kept[:, 3] = values[firsts], values[lasts]
    rising = kept[:, 0] <= kept[:, 3]
    kept[:, 1], kept[:, 2] = np.where(rising, lows, highs), np.where(rising, highs, lows)
    return Curve(kept_s.ravel(), kept.ravel())
