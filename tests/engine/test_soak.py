from tests.benchmarks.soak import ALLOWED_GROWTH_BYTES, soak


def test_loads_and_cancels_in_a_row_leak_nothing(one_device, model):
    result = soak(model, rounds=5)
    # Fewer is no fault: what an earlier test left in this process may go meanwhile.
    assert result.after.handles <= result.before.handles
    assert result.after.threads <= result.before.threads
    assert result.after.children <= result.before.children
    assert result.growth_bytes < ALLOWED_GROWTH_BYTES
    assert set(result.statuses) == {"ok", "cancelled"}
