from dataclasses import replace

import pytest

from loadscope._base.units import MIB
from loadscope._capture.machine import DriveKind
from loadscope._engine.schedule import Surroundings, make_schedule
from loadscope._model.reader import read_model
from loadscope._plan.options import LoadMode, LoadSettings, Placement
from loadscope._plan.planner import make_plan
from tests.engine.cards import H100


def schedule(model, *, gpus=1, cores=16, drive=DriveKind.NVME, cached=True, mode=LoadMode.MMAP):
    devices = [replace(H100, name=f"Vulkan{n}", index=n) for n in range(gpus)]
    placement = Placement(load_mode=mode)
    plan = make_plan(read_model(model), devices, placement)
    return make_schedule(plan, LoadSettings(placement), Surroundings(cores, drive, cached, {}))


@pytest.mark.parametrize(("drive", "readers"), [(DriveKind.SPINNING, 1), (DriveKind.NETWORK, 2)])
def test_a_drive_that_dislikes_seeking_is_read_in_order_by_few(model, drive, readers):
    cold = schedule(model, gpus=2, drive=drive, cached=False)
    assert cold.stages == (("CPU_Mapped",), ("Vulkan0",), ("Vulkan1",))
    assert {style.readers for style in cold.styles.values()} == {readers}


def test_the_drive_does_not_matter_to_a_cached_model(model):
    assert schedule(model, drive=DriveKind.SPINNING) == schedule(model)


@pytest.mark.parametrize(
    ("cores", "cached", "readers"), [(2, True, 2), (2, False, 4), (64, True, 12)]
)
def test_readers_follow_the_cores_unless_they_wait_for_a_drive(model, cores, cached, readers):
    assert schedule(model, cores=cores, cached=cached).styles["Vulkan0"].readers == readers


@pytest.mark.parametrize("mode", LoadMode)
@pytest.mark.parametrize("gpus", [1, 2, 4])
@pytest.mark.parametrize("cores", [1, 8, 12, 128])
def test_what_is_in_flight_is_bounded(model, cores, gpus, mode):
    styles = schedule(model, gpus=gpus, cores=cores, mode=mode).styles
    in_flight_bytes = sum(
        style.chunk_bytes * (style.slots + style.readers * (mode is LoadMode.MMAP))
        for name, style in styles.items()
        if name.removeprefix("Vulkan").isdigit()
    )
    assert in_flight_bytes <= 112 * MIB
