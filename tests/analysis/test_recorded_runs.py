"""Real runs. `python -m tests.support.record_runs` makes them, but for those from an H100."""

import pytest

from loadscope._analysis.verdict import judge
from tests.support.runs import findings, recorded


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("healthy", "healthy"),
        ("throttled-disk", "drive-limit"),
        ("cached-direct-io", "direct-io-skips-cache"),
        ("memory-limit", "evicted-and-reread"),
        ("does-not-fit", "does-not-fit-in-ram"),
        ("llama-bench-killed", "does-not-fit-in-ram"),
        ("repack-peak", "repack-peak"),
        ("repack-largest-first", "healthy"),
        ("h100-tuned", "healthy"),
        ("h100-llama-schedule", "healthy"),
        ("h100-cold", "drive-limit"),
    ],
)
def test_a_recorded_run_gets_its_diagnosis_and_no_other(name, rule):
    assert list(findings(recorded(name))) == [rule]


def test_the_repack_peak_names_the_tensor_that_caused_it():
    assert "token_embd.weight" in judge(recorded("repack-peak")).evidence[-1]
