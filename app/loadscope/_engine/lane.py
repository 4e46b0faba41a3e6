"""Everything that fills one buffer: its chunks, its memory and its readers."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from loadscope._capture.records import DeviceRoute, Phase, Topic, UploadPath
from loadscope._engine.chunks import Chunk, arrange, cut
from loadscope._engine.crew import Activity, Task, Worker
from loadscope._engine.destination import Block, Destination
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
        self._drop_pages = not schedule.follows_llama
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
        return min(self._style.readers, len(self.chunks))

    def _adopt(self, style: Style) -> None:
        self._style = style
        self.chunks = cut(self.arrangement.spots, style.chunk_bytes, coalesce=style.coalesce)
        self._queue: Iterator[Chunk] = iter(self.chunks)  # shared; the GIL makes `next` atomic
        self._ledger.expect(self.chunks)

    def _read(self, source: Source, starts_upload: bool, worker: Worker) -> None:
        reader = self._new_reader(source, worker)
        context, destination = worker.context, self.destination
        if starts_upload:
            context.enter(Phase.UPLOAD)
        worker.begin(Activity.IDLE)
        worker.reset_totals()
        self.workers.append(worker)
        for chunk in self._queue:
            context.check()
            worker.tensor, self._ledger.in_flight = chunk.spots[0].tensor.name, chunk
            reader.put(chunk, destination.block(chunk.block, worker), destination.device)
        reader.drain()

    def _new_reader(self, source: Source, worker: Worker) -> Reader:
        """Waits for the first block, whose memory type decides the route."""
        on_landed = partial(self._ledger.landed, self.buffer.name)
        reader = Reader(source, self._style, worker, on_landed, drop_pages=self._drop_pages)
        self._readers.enter_context(reader)
        worker.tensor = self.chunks[0].spots[0].tensor.name
        block = self.destination.block(self.chunks[0].block, worker)
        if device := self.destination.device if block.allocation else None:
            try:
                if reader.uses_ring(block):
                    reader.reserve_ring(device, self.chunks[0].size_bytes)
            except VulkanError as error:
                if not (error.is_out_of_memory and self._style.fallback):
                    raise
                text = f"{self.device_name} has no staging ring ({error}), so its uploads block."
                worker.context.note(text, Topic.PINNED_FALLBACK, warning=True)
                self._adopt(self._style.fallback)
                return self._new_reader(source, worker)
            self._announce_route(reader, block, worker)
        return reader

    def _announce_route(self, reader: Reader, block: Block, worker: Worker) -> None:
        device, style, ring = self.destination.device, self._style, reader.ring
        assert device
        assert block.allocation
        staged_path = UploadPath.ASYNC if style.slots > 1 else UploadPath.BLOCKING
        route = DeviceRoute(
            device.facts.name,
            staged_path if ring else UploadPath.DIRECT,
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
