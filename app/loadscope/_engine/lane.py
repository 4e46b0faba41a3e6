"""Everything that fills one buffer: its chunks, its memory and its readers."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from loadscope._capture.records import DeviceRoute, Phase, Topic, UploadPath
from loadscope._engine.chunks import Chunk, arrange, cut
from loadscope._engine.crew import Activity, Task, Worker
from loadscope._engine.destination import WAIT_SLICE_S, Block, Destination
from loadscope._engine.gpus import Gpus
from loadscope._engine.ledger import Ledger
from loadscope._engine.reader import Reader
from loadscope._engine.schedule import Schedule, Style
from loadscope._engine.source import Source
from loadscope._engine.vk.api import VulkanError
from loadscope._plan.plan import Buffer, BufferKind


class Lane:
    def __init__(
        self,
        buffer: Buffer,
        first_number: int,
        schedule: Schedule,
        destination: Destination,
        ledger: Ledger,
    ) -> None:
        self.buffer = buffer
        self.destination = destination
        self.device_name = buffer.device if buffer.kind is BufferKind.DEVICE else None
        self.workers: list[Worker] = []
        self.driver_is_free = threading.Event()  # the device has nothing left to allocate
        self._ring_turn = threading.Lock()
        self._ledger = ledger
        self._readers = ExitStack()
        self._route: DeviceRoute | None = None
        self.arrangement = arrange(buffer, first_number, schedule.styles[buffer.name])
        self._adopt(schedule.styles[buffer.name])

    def allocate(self, gpus: Gpus, worker: Worker) -> None:
        first_names = {spot.block: spot.tensor.name for spot in reversed(self.arrangement.spots)}
        sizes_bytes = self.arrangement.block_sizes_bytes
        self.destination.open(gpus, worker)
        self.destination.allocate(
            [(size_bytes, first_names[block]) for block, size_bytes in enumerate(sizes_bytes)],
            worker,
        )

    def reading_tasks(
        self, source: Source, *, starts_upload: bool
    ) -> Iterator[tuple[str, str | None, Task]]:
        for number in range(self._reader_count):
            task = partial(self._read, source, starts_upload)
            yield f"{self.buffer.name} reader {number}", self.device_name, task

    def release_readers(self) -> None:
        """Kept until all have finished, since freeing memory can hold up a driver's other calls."""
        self._readers.close()

    @property
    def _reader_count(self) -> int:
        return min(self.style.readers, len(self.chunks))

    def _adopt(self, style: Style) -> None:
        self.style = style
        self.chunks = cut(self.arrangement.spots, style.chunk_bytes, coalesce=style.coalesce)
        self._queue: Iterator[Chunk] = iter(self.chunks)  # shared; the GIL makes `next` atomic
        self._ledger.expect(self.chunks)

    def _read(self, source: Source, starts_upload: bool, worker: Worker) -> None:
        reader = self._new_reader(source, worker)
        context, destination = worker.context, self.destination
        turns_to_ring = self.style.copies_after_allocating and reader.ring is None
        if self.style.copies_after_allocating and reader.ring:
            worker.begin(Activity.QUEUED)
            while not self.driver_is_free.wait(WAIT_SLICE_S):
                context.check()
        if starts_upload:
            context.enter(Phase.UPLOAD)
        worker.begin(Activity.IDLE)
        worker.reset_totals()
        self.workers.append(worker)
        for chunk in self._queue:
            context.check()
            worker.tensor, self._ledger.in_flight = chunk.spots[0].tensor.name, chunk
            reader.put(chunk, destination.block(chunk.block, worker), destination.device)
            if turns_to_ring and self.driver_is_free.is_set():
                turns_to_ring = not self._try_turning_to_ring(reader, worker)
        reader.drain()

    def _try_turning_to_ring(self, reader: Reader, worker: Worker) -> bool:
        """Rings are allocated one at a time; a reader whose turn it is not goes on writing."""
        if not self._ring_turn.acquire(blocking=False):
            return False
        try:
            assert self.destination.device
            reader.reserve_ring(self.destination.device, 0)
            reader.direct = False
            self._announce_route(reader, self.destination.blocks[0], worker, UploadPath.MIXED)
        except VulkanError as error:
            if not error.is_out_of_memory:  # without a ring, direct writes still work
                raise
        finally:
            self._ring_turn.release()
        return True

    def _new_reader(self, source: Source, worker: Worker) -> Reader:
        """Waits for the first block, whose memory type decides the route."""
        on_landed = partial(self._ledger.landed, self.buffer.name)
        reader = Reader(source, self.style, worker, on_landed)
        self._readers.enter_context(reader)
        worker.tensor = self.chunks[0].spots[0].tensor.name
        block = self.destination.block(self.chunks[0].block, worker)
        if device := self.destination.device if block.allocation else None:
            try:
                if reader.uses_ring(block):
                    reader.reserve_ring(device, self.chunks[0].size_bytes)
            except VulkanError as error:
                if not (error.is_out_of_memory and self.style.fallback):
                    raise
                text = f"{self.device_name} has no staging ring ({error}), so its uploads block."
                worker.context.note(text, Topic.PINNED_FALLBACK, warning=True)
                self._adopt(self.style.fallback)
                return self._new_reader(source, worker)
            staged = UploadPath.BLOCKING if self.style.blocking else UploadPath.ASYNC
            self._announce_route(
                reader, block, worker, staged if reader.ring else UploadPath.DIRECT
            )
        return reader

    def _announce_route(
        self, reader: Reader, block: Block, worker: Worker, path: UploadPath
    ) -> None:
        device, style, ring = self.destination.device, self.style, reader.ring
        assert device
        assert block.allocation
        route = DeviceRoute(
            device.facts.name,
            path,
            host_visible=block.allocation.candidate.host_visible,
            memory_type=block.allocation.candidate.index,
            queue=device.family.kind if ring else None,
            completion=ring.completion if ring else None,
            readers=self._reader_count,
            chunk_bytes=style.chunk_bytes,
            command_buffers=self._reader_count * style.slots if ring else 0,
        )
        if route != self._route:
            self._route = route
            worker.context.emit(route)
