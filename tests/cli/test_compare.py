import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.cli import COMMAND, loadscope, loadscope_json
from tests.support.models import write_llama, write_tensors


@pytest.fixture
def model(tmp_path):
    return write_llama(tmp_path / "m.gguf")


def test_every_load_mode_is_ranked_and_the_history_stays_empty(model, one_device, data_folder):
    folder = model.parent / "report"
    result = loadscope_json("compare", model, "--repeat", 1, "--output", folder)
    rows = result["rows"]
    assert {row["requested_load_mode"] for row in rows} == {"mmap", "none", "dio"}
    assert [row["seconds"] for row in rows] == sorted(row["seconds"] for row in rows)
    assert all(row["status"] == "ok" and Path(row["run"]).is_file() for row in rows)
    assert [each["reason"] for each in result["skipped"]] == [
        "All of Vulkan0's memory is host-visible."
    ] * 3
    assert result["verdict"] in (folder / "report.md").read_text(encoding="utf-8")
    assert {path.suffix for path in folder.iterdir()} == {".md", ".png", ".zip", ".csv"}
    assert not (data_folder / "runs").exists()


@pytest.mark.llama
def test_the_real_program_is_timed_beside_the_tuned_loader(model, llama_bin):
    words = ("--binary", llama_bin / "llama-server", "--loader", "tuned", "-dev", "none")
    result = loadscope_json("compare", model, "--repeat", 1, *words)
    assert sorted(row["loader"] for row in result["rows"]) == ["tuned"] * 3 + ["watch"] * 3
    assert all(row["seconds"] for row in result["rows"])
    assert result["rule"] in ("headroom", "no-headroom")


@pytest.mark.llama
def test_two_builds_that_cannot_load_the_model_give_rows_and_exit_1(tmp_path, llama_bin):
    model = write_tensors(tmp_path / "odd.gguf", [("a.weight", "F32", (32,))])
    builds = ("--binary", llama_bin / "llama-bench", "--binary", llama_bin / "llama-server")
    result = loadscope_json("compare", model, *builds, "-dev", "none", expect=1)
    assert [row["status"] for row in result["rows"]] == ["failed"] * 6
    assert {row["label"].partition(",")[0] for row in result["rows"]} == {"build A", "build B"}
    assert result["verdict"].startswith("No combination loaded.")


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_keeps_what_was_measured_and_exits_130(model, data_folder):
    words = [*COMMAND, "compare", model, "--json", "-dev", "none", "--repeat", "100"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        while process.poll() is None and not any(data_folder.rglob("002.loadscope")):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        result = json.load(process.stdout)
    assert process.returncode == 130
    assert result["cancelled"]
    assert result["rows"][0]["status"] == "ok"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--repeat", "0"), "Choose 1 to 100"),
        (("--binary", "no-such-program"), "no program named"),
        (("--binary", sys.executable), "not one of llama.cpp's programs"),
        (("--binary", "a" * 300), "path"),
        (("--binary", "a") * 3, "2 at a time"),
    ],
)
def test_bad_options_are_refused_before_any_load(words, message, model, data_folder):
    assert message in loadscope("compare", model, "-dev", "none", *words, expect=2).stderr
    assert not (data_folder / "comparisons").exists()
