import math
import os

from tests.support.cli import loadscope, loadscope_json
from tests.support.models import write_llama, write_tensors

TENSORS = [("a", "Q8_0", (64, 2)), ("b", "F32", (4,))]


def test_any_shard_describes_the_whole_model(tmp_path):
    first = write_tensors(tmp_path / "m.gguf", TENSORS, shards=2)
    document = loadscope_json("inspect", tmp_path / "m-00002-of-00002.gguf")
    assert (document["architecture"], document["path"]) == ("llama", str(first))
    assert (document["tensor_count"], document["tensor_bytes"], document["shards"]) == (2, 152, 2)
    assert document["types"][0] == {"type": "Q8_0", "tensor_count": 1, "bytes": 136}


def test_tensors_and_metadata_are_listed_on_request(tmp_path):
    metadata = {"heads": [1, 2], "words": ["w"] * 2000, "odd": [math.inf]}
    path = write_tensors(tmp_path / "m.gguf", TENSORS, metadata)
    document = loadscope_json("inspect", path, "--tensors", "--metadata")
    assert [(t["name"], t["shape"], t["bytes"]) for t in document["tensors"]] == [
        ("a", [64, 2], 136),
        ("b", [4], 16),
    ]
    assert [document["metadata"][key] for key in metadata] == [[1, 2], {"length": 2000}, ["inf"]]


def test_text_from_the_file_cannot_steer_the_terminal(tmp_path):
    hostile = "[bold]x\x1b[2J"
    metadata = {"general.name": hostile, hostile: hostile}
    path = write_tensors(tmp_path / "m.gguf", [(hostile, "F32", (4, 2))], metadata)
    output = loadscope("inspect", path, "--tensors", "--metadata").stdout
    assert "\x1b" not in output
    assert output.count("[bold]x") == 5
    assert "4 x 2" in output


def test_a_warning_stays_out_of_the_json_stream(tmp_path):
    done = loadscope("inspect", "--json", write_tensors(tmp_path / "m.gguf", []))
    assert done.stdout.startswith("{")
    assert done.stderr.startswith("warning: This file has no tensors")


def test_a_bad_model_exits_2_with_the_cause(tmp_path):
    path = write_llama(tmp_path / "m.gguf")
    os.truncate(path, path.stat().st_size - 100)
    done = loadscope("inspect", "--json", path, expect=2)
    assert done.stdout == ""
    assert "100 bytes are missing" in done.stderr
