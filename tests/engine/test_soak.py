from tests.benchmarks.soak import ALLOWED_GROWTH_BYTES, soak


def test_loads_and_cancels_in_a_row_leak_nothing(one_device, model):
    result = soak(model, rounds=5)
    assert result.after == result.before
    assert result.growth_bytes < ALLOWED_GROWTH_BYTES
    assert set(result.statuses) == {"ok", "cancelled"}
