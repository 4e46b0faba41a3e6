"""One thread's ways of taking a chunk from the file to its destination."""

import ctypes

from loadscope._engine.chunks import Chunk
from loadscope._engine.crew import Activity, Worker
from loadscope._engine.host_memory import Scratch, view
from loadscope._engine.ring import OnLanded, Ring
from loadscope._engine.schedule import Style, Temporary
from loadscope._engine.source import READ_SLACK_BYTES, Source
from loadscope._engine.vk.logical import Allocation
from loadscope._plan.options import LoadMode


class Reader:
    def __init__(
        self, source: Source, style: Style, scratch: Scratch, worker: Worker, on_landed: OnLanded
    ) -> None:
        self._source = source
        self._style = style
        self._scratch = scratch
        self._worker = worker
        self._on_landed = on_landed
        self._now_s = worker.context.now_s
        self._drops_pages = style.drops_pages and source.mode is LoadMode.MMAP

    def send(self, chunk: Chunk, target: Allocation, ring: Ring) -> None:
        """Through a staging slot."""
        slot = ring.take(self._worker)
        start_s, lead_bytes = self._start(chunk), 0
        if self._style.temporary is Temporary.NONE:
            lead_bytes = self._source.fill(
                chunk.shard, chunk.offset_bytes, chunk.size_bytes, slot.address
            )
        else:
            ctypes.memmove(slot.address, self._to_scratch(chunk), chunk.size_bytes)
        parcel = slot, lead_bytes, chunk, target, start_s
        if self._style.blocking:
            ring.send_and_wait(parcel, self._worker)
        else:
            ring.post(parcel)
        self._finish(chunk)

    def write(self, chunk: Chunk, address: int) -> None:
        """Straight into a block that the CPU can address."""
        start_s, source, spot = self._start(chunk), self._source, chunk.spots[0]
        as_read = self._style.temporary is Temporary.NONE and source.mode is not LoadMode.DIO
        if as_read and not spot.interleave:
            for start, target, size in chunk.regions:
                source.copy(chunk.shard, chunk.offset_bytes + start, size, address + target)
        elif as_read and source.mode is LoadMode.MMAP:
            _pass_on(chunk, source.mapped_address(chunk.shard, chunk.offset_bytes), address)
        else:
            _pass_on(chunk, self._to_scratch(chunk), address)
        self._on_landed(chunk, start_s)
        self._finish(chunk)

    def keep_mapped(self, chunk: Chunk) -> None:
        start_s = self._now_s()
        self._worker.begin(Activity.READING)
        self._source.make_resident(chunk.shard, chunk.offset_bytes, chunk.size_bytes)
        self._on_landed(chunk, start_s)

    def _start(self, chunk: Chunk) -> float:
        start_s = self._now_s()
        self._worker.begin(Activity.READING)
        if self._drops_pages and self._style.from_disk:
            self._source.prefetch(chunk.shard, chunk.offset_bytes, chunk.size_bytes)
        return start_s

    def _finish(self, chunk: Chunk) -> None:
        if self._drops_pages:
            self._source.drop(chunk.shard, chunk.offset_bytes, chunk.size_bytes)
        if self._style.temporary is Temporary.FREED:
            self._scratch.release()

    def _to_scratch(self, chunk: Chunk) -> int:
        """Returns the address of the chunk's first byte."""
        size_bytes = max(chunk.size_bytes, self._style.chunk_bytes or 0) + READ_SLACK_BYTES
        cause = None if self._style.chunk_bytes else chunk.spots[0].number
        address = self._scratch.reserve(size_bytes, cause)
        address += self._source.fill(chunk.shard, chunk.offset_bytes, chunk.size_bytes, address)
        self._worker.begin(Activity.COPYING)
        return address


def _pass_on(chunk: Chunk, data: int, address: int) -> None:
    spot = chunk.spots[0]
    for start, target, size in chunk.regions:
        if spot.interleave:
            spot.repack(view(data + start, size), view(address + target, size))
        else:
            ctypes.memmove(address + target, data + start, size)
