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
    edges_s = start_s + np.arange(columns + 1) * ((end_s - start_s) / columns)
    edges = np.concatenate(((0,), times_s.searchsorted(edges_s), (times_s.size,)))
    occupied = edges[1:] > edges[:-1]
    firsts, lasts = edges[:-1][occupied], edges[1:][occupied] - 1
    lows, highs = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    rising = values[firsts] <= values[lasts]
    middles_s = (times_s[firsts] + times_s[lasts]) / 2
    extremes = np.where(rising, lows, highs), np.where(rising, highs, lows)
    return Curve(
        np.column_stack((times_s[firsts], middles_s, middles_s, times_s[lasts])).ravel(),
        np.column_stack((values[firsts], *extremes, values[lasts])).ravel(),
    )
