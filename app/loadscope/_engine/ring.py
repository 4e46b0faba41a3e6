"""One device's ring: readers fill its slots, and a single thread submits and retires them.

A submit and its wait take about as long as a chunk's transfer. So all that has been filled goes in
one submit: the further the dispatcher falls behind, the less each chunk costs it.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import ExitStack
from queue import Empty, SimpleQueue

from loadscope._engine.chunks import Chunk
from loadscope._engine.context import StoppedError
from loadscope._engine.crew import WAIT_SLICE_S, Activity, Worker
from loadscope._engine.destination import Destination
from loadscope._engine.ledger import Ledger
from loadscope._engine.schedule import Style
from loadscope._engine.staging import Slot, Staging, wait_for_copy
from loadscope._engine.vk.copier import Copier, Region
from loadscope._engine.vk.logical import Allocation, LogicalDevice

# A filled slot, where its chunk starts in it, the chunk, and when it was begun.
Parcel = tuple[Slot, int, Chunk, float]


class Ring:
    """A reader takes a slot, fills it and posts it. It posts None when it has finished."""

    def __init__(self, destination: Destination, ledger: Ledger) -> None:
        self._blocks = destination.blocks
        self._on_landed = ledger.landed
        self._lock = threading.Lock()
        self._handle = ExitStack()
        self._free: SimpleQueue[Slot] = SimpleQueue()
        self._filled: SimpleQueue[Parcel | None] = SimpleQueue()
        self._idle: list[Copier] = []
        self._batch_limit = 1
        self.staging: Staging | None = None
        self.post = self._filled.put
        self.wait_counts_as = Activity.BACKED_UP  # a wait for a slot

    def reserve(self, device: LogicalDevice, style: Style, slot_bytes: int, worker: Worker) -> None:
        """Allocate the slots, or replace smaller ones, which must then be idle."""
        worker.begin(Activity.QUEUED)
        with self._lock:
            if self.staging is None or self.staging.slot_bytes < slot_bytes:
                self.release()
                staging = Staging(
                    device, worker, slots=style.slots, slot_bytes=slot_bytes, copiers=style.submits
                )
                self._handle.enter_context(staging)
                for slot in staging.slots:
                    self._free.put(slot)
                self._idle = list(staging.copiers)
                # If one submit held most slots, a slow link and the readers would take turns.
                self._batch_limit = max(1, style.slots // (style.submits + 1))
                self.staging = staging

    def release(self) -> None:
        self._handle.close()
        self.staging, self._free = None, SimpleQueue()

    def take(self, worker: Worker) -> Slot:
        """For a reader: a slot whose previous copy has finished."""
        if self._free.empty():
            worker.begin(self.wait_counts_as)
        while not worker.context.stopping.is_set():
            try:
                return self._free.get(timeout=WAIT_SLICE_S)
            except Empty:
                continue
        raise StoppedError

    def send_and_wait(self, parcel: Parcel, worker: Worker) -> None:
        """For a reader: a blocking upload, which bypasses `dispatch`."""
        worker.begin(Activity.BACKED_UP)
        with self._lock:
            self._retire(self._submit([parcel], worker), [parcel], worker)

    def dispatch(self, readers: int, worker: Worker) -> None:
        """Runs until that many readers have finished and their last copy has landed."""
        in_flight: deque[tuple[Copier, list[Parcel]]] = deque()
        while readers or in_flight:
            worker.context.check()
            if in_flight and (self._filled.empty() or not self._idle):
                self._retire(*in_flight.popleft(), worker)
                continue
            posted = self._collect(worker)
            batch = [parcel for parcel in posted if parcel]
            readers -= len(posted) - len(batch)
            if batch:
                in_flight.append((self._submit(batch, worker), batch))

    def _collect(self, worker: Worker) -> list[Parcel | None]:
        """What has been posted. If that is nothing, it waits a little."""
        worker.begin(Activity.IDLE)
        try:
            posted = [self._filled.get(timeout=WAIT_SLICE_S)]
        except Empty:
            return []
        while len(posted) < self._batch_limit and not self._filled.empty():
            posted.append(self._filled.get())
        return posted

    def _submit(self, batch: Sequence[Parcel], worker: Worker) -> Copier:
        assert self.staging
        targets: defaultdict[Allocation, list[Region]] = defaultdict(list)
        for slot, lead_bytes, chunk, _ in batch:
            target, start_bytes = (
                self._blocks[chunk.block].allocation,
                slot.offset_bytes + lead_bytes,
            )
            assert target
            for at, to, size in chunk.regions:
                targets[target].append((start_bytes + at, chunk.target_bytes + to, size))
        worker.tensor = batch[0][2].tensor_name
        worker.begin(Activity.GPU, "vkQueueSubmit")
        copier = self._idle.pop()
        copier.upload(self.staging.allocation, targets)
        return copier

    def _retire(self, copier: Copier, batch: Sequence[Parcel], worker: Worker) -> None:
        worker.tensor = batch[0][2].tensor_name
        wait_for_copy(copier, worker)
        self._idle.append(copier)
        for slot, _, chunk, start_s in batch:
            self._free.put(slot)
            self._on_landed(chunk, start_s)
