import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadscope._analysis.graphs.curves import GrowingTable, curve
from loadscope._analysis.graphs.envelope import envelope
from loadscope._analysis.graphs.rates import rate, window_for
from loadscope._analysis.graphs.scales import time_ticks

HOUR_S = np.linspace(0, 3600, 360_001)
CHUNKS = st.lists(st.tuples(st.floats(0, 2), st.integers(0, 2**30)), min_size=1, max_size=40)


@pytest.mark.parametrize("where", [0, 1, 123_457, 359_999, 360_000])
@pytest.mark.parametrize("spike", [9.0, -9.0])
def test_one_sample_in_an_hour_survives_even_between_gaps(where, spike):
    values = np.ones(HOUR_S.size)
    values[max(0, where - 3) : where + 4] = np.nan
    values[where] = spike
    reduced = envelope(curve(HOUR_S, values), 0, 3600, 500)
    assert reduced.values.size <= 4 * 502
    assert np.abs(reduced.times_s[reduced.values == spike] - HOUR_S[where]).min() <= 3600 / 500


def test_a_long_gap_stays_a_gap():
    values = np.where((HOUR_S > 1000) & (HOUR_S < 2000), np.nan, 1.0)
    reduced = envelope(curve(HOUR_S, values), 0, 3600, 500)
    assert [reduced.at(t_s) for t_s in (900, 1500, 2100)] == [1.0, None, 1.0]


@given(CHUNKS, st.floats(0.01, 5000))
def test_the_area_under_a_rate_is_the_bytes_that_landed(chunks, view_s):
    pauses_s, sizes = zip((0, 0), *chunks, (0.001, 1), strict=True)
    count = curve(np.cumsum(pauses_s), np.cumsum(sizes))
    line = rate(count, 0, count.times_s[-1], window_for(view_s))
    assert np.trapezoid(line.values, line.times_s) == pytest.approx(sum(sizes))


def test_a_pause_of_two_seconds_shows_in_an_hour():
    count = curve((0, 1800, 1802, 3600), (0, 1800, 1800, 3598))
    line = envelope(rate(count, 0, 3600, window_for(3600)), 0, 3600, 500)
    assert line.extremes(0, 3600) == (0, 1)


def test_a_rate_is_the_same_whatever_part_is_in_view():
    count = curve(np.arange(100), np.arange(100) ** 2)
    assert rate(count, 40, 50, 0.5).at(45.1) == pytest.approx(rate(count, 0, 99, 0.5).at(45.1))


def test_a_count_that_falls_gives_no_negative_rate():
    assert rate(curve((0, 1, 2), (0, 100, 10)), 0, 2, 0.1).values.min() == 0


def test_times_out_of_order_are_straightened():
    table = GrowingTable()
    table.extend([(1, 10), (3, 30)])
    table.extend([(2, None), (4, 40)])
    assert table.column().times_s.tolist() == [1, 3, 3, 4]


@pytest.mark.parametrize(
    ("length_s", "labels"),
    [
        (0.3, ["0.0 s", "0.1 s", "0.2 s"]),
        (9, ["0 s", "5 s"]),
        (600, ["0 min", "5 min"]),
    ],
)
def test_the_time_axis_counts_round_steps_from_the_start_of_the_load(length_s, labels):
    ticks = time_ticks((7.0, 7 + length_s * 0.99), zero_s=7.0, most_steps=4)
    assert [label for _, label in ticks] == labels
