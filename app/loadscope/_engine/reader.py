"""One thread's way of taking chunks from the file to their destination."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Self

from loadscope._engine.chunks import Chunk
from loadscope._engine.crew import Activity, Worker
from loadscope._engine.destination import Block
from loadscope._engine.host_memory import Scratch, view
from loadscope._engine.ring import Ring
from loadscope._engine.schedule import Style, Temporary
from loadscope._engine.source import READ_SLACK_BYTES, Source
from loadscope._engine.vk.logical import LogicalDevice
from loadscope._plan.options import LoadMode

OnLanded = Callable[[Chunk, float], None]  # with the time at which the chunk was begun


class Reader:
    def __init__(self, source: Source, style: Style, worker: Worker, on_landed: OnLanded) -> None:
        self._source = source
        self._style = style
        self._worker = worker
        self._on_landed = on_landed
        self._drops_pages = style.drops_pages and source.mode is LoadMode.MMAP
        self.direct = style.direct
        self._scratch = Scratch(worker.context)
        self._ring_handle = ExitStack()
        self.ring: Ring | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ring_handle.close()
        self._scratch.release()

    def uses_ring(self, block: Block) -> bool:
        return block.allocation is not None and not (self.direct and block.address)

    def reserve_ring(self, device: LogicalDevice, size_bytes: int) -> Ring:
        """For whole tensors the one slot grows to the largest so far, as llama.cpp's does."""
        if self.ring is None or self.ring.slot_bytes < size_bytes:
            self._ring_handle.close()
            slot_bytes = self._style.chunk_bytes or size_bytes
            ring = Ring(device, self._style.slots, slot_bytes, self._worker)
            self.ring = self._ring_handle.enter_context(ring)
        return self.ring

    def put(self, chunk: Chunk, block: Block, device: LogicalDevice | None) -> None:
        landed = partial(self._on_landed, chunk, self._worker.context.now_s())
        if device and self.uses_ring(block):
            self._send(chunk, block, self.reserve_ring(device, chunk.size_bytes), landed)
        elif block.address is None:  # the tensor stays in the mapping
            self._worker.begin(Activity.READING)
            self._source.make_resident(chunk.shard, chunk.offset_bytes, chunk.size_bytes)
            landed()
            return
        else:
            self._write(chunk, block.address)
            landed()
        if self._drops_pages:
            self._worker.begin(Activity.COPYING)
            self._source.drop(chunk.shard, chunk.offset_bytes, chunk.size_bytes)
        if self._style.temporary is Temporary.FREED:
            self._scratch.release()

    def drain(self) -> None:
        if self.ring:
            self.ring.drain()

    def _send(self, chunk: Chunk, block: Block, ring: Ring, landed: Callable[[], None]) -> None:
        assert block.allocation
        slot = ring.next_slot()
        self._start_reading(chunk)
        start = slot.offset_bytes
        if self._style.temporary is Temporary.NONE:
            start += self._source.fill(
                chunk.shard, chunk.offset_bytes, chunk.size_bytes, slot.address
            )
        else:
            ctypes.memmove(slot.address, self._to_scratch(chunk), chunk.size_bytes)
        self._worker.begin(Activity.GPU, "vkQueueSubmit")
        slot.copier.upload(slot.staging, start, block.allocation, chunk.regions)
        ring.sent(landed)
        if self._style.blocking:
            ring.drain()

    def _write(self, chunk: Chunk, address: int) -> None:
        self._start_reading(chunk)
        source, spot = self._source, chunk.spots[0]
        as_read = self._style.temporary is Temporary.NONE and source.mode is not LoadMode.DIO
        if as_read and not spot.interleave:
            for start, target, size in chunk.regions:
                source.copy(chunk.shard, chunk.offset_bytes + start, size, address + target)
            return
        if as_read and source.mode is LoadMode.MMAP:
            data = source.mapped_address(chunk.shard, chunk.offset_bytes)
        else:
            data = self._to_scratch(chunk)
        for start, target, size in chunk.regions:
            if spot.interleave:
                spot.repack(view(data + start, size), view(address + target, size))
            else:
                ctypes.memmove(address + target, data + start, size)

    def _start_reading(self, chunk: Chunk) -> None:
        self._worker.begin(Activity.READING)
        if self._drops_pages and self._style.from_disk:
            self._source.prefetch(chunk.shard, chunk.offset_bytes, chunk.size_bytes)

    def _to_scratch(self, chunk: Chunk) -> int:
        """Returns the address of the chunk's first byte."""
        size_bytes = max(chunk.size_bytes, self._style.chunk_bytes or 0) + READ_SLACK_BYTES
        cause = None if self._style.chunk_bytes else chunk.spots[0].number
        address = self._scratch.reserve(size_bytes, cause)
        address += self._source.fill(chunk.shard, chunk.offset_bytes, chunk.size_bytes, address)
        self._worker.begin(Activity.COPYING)
        return address
