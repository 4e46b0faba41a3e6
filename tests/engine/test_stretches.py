import shutil
import sys
from itertools import islice
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loadscope._base.units import KIB, MIB
from loadscope._capture.records import DeviceRoute, FailureKind, Note, Outcome
from loadscope._engine.stretches import Stretches
from loadscope._plan.options import LoadMode
from loadscope._probes.drive import describe_drive
from tests.support.loads import devices_with_blocks_of, load, load_verified
from tests.support.models import write_llama


def chunks_in_blocks(lengths):
    blocks = [block for block, length in enumerate(lengths) for _ in range(length)]
    return [SimpleNamespace(number=number, block=block) for number, block in enumerate(blocks)]


@given(
    lengths=st.lists(st.integers(1, 50), min_size=1, max_size=12),
    readers=st.integers(1, 8),
    rng=st.randoms(use_true_random=True),
)
def test_every_chunk_goes_to_one_reader_whatever_their_speeds(lengths, readers, rng):
    stretches = Stretches(chunks_in_blocks(lengths), readers)
    at_work, taken = [stretches.chunks_for(n) for n in range(stretches.readers)], []
    while at_work:
        reader = rng.choice(at_work)
        numbers = [chunk.number for chunk in islice(reader, rng.randint(1, 60))]
        taken += numbers
        if not numbers:
            at_work.remove(reader)
    assert sorted(taken) == list(range(sum(lengths)))


def test_readers_of_equal_speed_each_go_through_one_stretch():
    stretches = Stretches(chunks_in_blocks([5] * 12), readers=3)
    turns = list(zip(*map(stretches.chunks_for, range(3)), strict=True))
    for reader in range(3):
        assert [turn[reader].number for turn in turns] == list(range(20 * reader, 20 * reader + 20))


@pytest.mark.parametrize(("length", "helped"), [(10, 0), (100, 99)])
def test_a_reader_that_has_finished_helps_only_with_a_large_block(length, helped):
    stretches = Stretches(chunks_in_blocks([1, length]), readers=2)
    next(stretches.chunks_for(1))
    assert len(list(stretches.chunks_for(0))) == 1 + helped


@pytest.fixture
def cold(tmp_path, one_device):
    """Options for a load in stretches of a file in `tmp_path`."""
    if sys.platform != "linux" or describe_drive(tmp_path).kind in (
        "memory",
        "spinning",
        "network",
    ):
        pytest.skip("the model has to be known to come from a drive that can seek")
    return {
        "on": devices_with_blocks_of(MIB),
        "cold": True,
        "load_mode": LoadMode.NONE,
        "chunk_bytes": 16 * KIB,
        "readers": 3,
    }


@pytest.mark.parametrize("vidmem", [True, False])
@pytest.mark.parametrize("shards", [1, 3, 9])
def test_a_load_in_stretches_brings_every_byte(tmp_path, cold, shards, vidmem):
    path = write_llama(tmp_path / "cold.gguf", layers=4, embd=512, ff=1024, shards=shards)
    run = load_verified(path, host_visible_vidmem=vidmem, **cold)
    assert run.latest(DeviceRoute).readers == 3


def test_each_reader_goes_through_a_file_of_its_own(tmp_path, model, cold):
    path, log_file = shutil.copy(model, tmp_path / "cold.gguf"), tmp_path / "reads"
    load(path, faults={"log_reads": {"log_file": log_file}}, **cold)
    reads = [tuple(map(int, line.split())) for line in log_file.read_text().splitlines()]
    ends_bytes, in_sequence, threads = {}, 0, {}
    for thread, descriptor, offset_bytes, size_bytes in reads:
        assert threads.setdefault(descriptor, thread) == thread
        in_sequence += ends_bytes.get(descriptor) == offset_bytes
        ends_bytes[descriptor] = offset_bytes + size_bytes
    assert len(threads) >= 3
    assert in_sequence > len(reads) / 4


def test_readers_keep_to_the_open_file_when_its_name_is_gone(tmp_path, model, cold):
    path = shutil.copy(model, tmp_path / "cold.gguf")
    run = load_verified(path, faults={"on_device_open": {"action": "remove", "path": path}}, **cold)
    assert any("was removed" in note.text for note in run.all(Note))


def test_a_file_cut_short_under_them_is_named(tmp_path, model, cold):
    path = shutil.copy(model, tmp_path / "shrinking.gguf")
    run = load(path, faults={"on_device_open": {"action": "truncate", "path": path}}, **cold)
    failure = run.latest(Outcome).failure
    assert failure.kind is FailureKind.READ
    assert "shrinking.gguf has been cut short by" in failure.cause
