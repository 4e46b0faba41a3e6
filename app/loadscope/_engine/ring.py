"""A ring of staging slots, each with the command buffer that copies it."""

import ctypes
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

from loadscope._base.units import round_up
from loadscope._capture.records import Use
from loadscope._engine.crew import Activity, Worker
from loadscope._engine.memory_types import staging_types
from loadscope._engine.native import system
from loadscope._engine.source import DIRECT_ALIGNMENT_BYTES, READ_SLACK_BYTES
from loadscope._engine.vk.api import VulkanError
from loadscope._engine.vk.copier import Copier, Copiers
from loadscope._engine.vk.logical import Allocation, LogicalDevice

_WAIT_SLICE_NS = 50_000_000  # how often a wait looks up to see whether the load has stopped


@dataclass(slots=True)
class Slot:
    copier: Copier
    staging: Allocation
    offset_bytes: int  # in the staging buffer
    address: int
    on_done: Callable[[], None] | None = None


class Ring:
    """Belongs to one thread. However long the load, it creates nothing after its constructor."""

    def __init__(self, device: LogicalDevice, count: int, slot_bytes: int, worker: Worker) -> None:
        self.slot_bytes = slot_bytes
        self._worker = worker
        self._busy: deque[Slot] = deque()
        stride_bytes = round_up(slot_bytes + READ_SLACK_BYTES, DIRECT_ALIGNMENT_BYTES)
        size_bytes = count * stride_bytes + DIRECT_ALIGNMENT_BYTES
        worker.begin(Activity.ALLOCATING, "vkAllocateMemory")
        with ExitStack() as handles:
            candidates = staging_types(device.facts, size_bytes)
            staging = device.allocate(size_bytes, candidates, mapped=True)
            handles.callback(device.free, staging)
            assert staging.address is not None
            copiers = handles.enter_context(Copiers(device, count))
            # Drivers need only align a mapping to 64 bytes.
            first = -staging.address % DIRECT_ALIGNMENT_BYTES
            self._free = deque(
                Slot(copier, staging, offset, staging.address + offset)
                for index, copier in enumerate(copiers.each)
                for offset in (first + index * stride_bytes,)
            )
            ctypes.memset(staging.address, 0, 1)
            hold, name = worker.context.hold, device.facts.name
            counted_as = system.ram_class(staging.address)
            hold(Use.STAGING, name, size_bytes, counted_as=counted_as)
            handles.callback(hold, Use.STAGING, name, -size_bytes, counted_as=counted_as)
            self._handles = handles.pop_all()
        self.completion = copiers.each[0].completion.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """A device may still be reading a slot after a cancel; the watchdog bounds this wait."""
        for slot in self._busy:
            try:
                while not slot.copier.completion.wait(_WAIT_SLICE_NS):
                    pass
            except VulkanError:
                break  # a lost device reads nothing any more
        self._handles.close()

    def next_slot(self) -> Slot:
        """The slot to fill next, once its previous copy has finished."""
        if not self._free:
            self._finish_oldest()
        # Look in on the others, so that a chunk's time is not that of its slot's next turn.
        while len(self._busy) > 1 and self._busy[0].copier.completion.wait(0):
            self._retire_oldest()
        return self._free[0]

    def sent(self, on_done: Callable[[], None] | None = None) -> None:
        """The slot from `next_slot` now has a copy in flight."""
        self._free[0].on_done = on_done
        self._busy.append(self._free.popleft())

    def drain(self) -> None:
        while self._busy:
            self._finish_oldest()

    def _finish_oldest(self) -> None:
        completion = self._busy[0].copier.completion
        self._worker.begin(Activity.GPU, completion.call)
        while not completion.wait(_WAIT_SLICE_NS):
            self._worker.context.check()
        self._retire_oldest()

    def _retire_oldest(self) -> None:
        slot = self._busy.popleft()
        self._free.append(slot)
        if slot.on_done:
            slot.on_done()
