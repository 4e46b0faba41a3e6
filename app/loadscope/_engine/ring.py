"""One device's ring: readers fill its slots, and a single thread submits and retires them.

A copy of megabytes leaves a core's caches cold, and cold, the Python and driver code for one chunk
takes as long as the chunk's transfer. On a thread of its own that code stays warm.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from queue import Empty, SimpleQueue

from loadscope._engine.chunks import Chunk
from loadscope._engine.crew import WAIT_SLICE_S, Activity, Worker
from loadscope._engine.staging import Slot, Staging
from loadscope._engine.vk.logical import Allocation, LogicalDevice

OnLanded = Callable[[Chunk, float], None]  # with the time at which the chunk was begun
# A filled slot, where its chunk starts in it, the chunk, its target, and when it was begun.
Parcel = tuple[Slot, int, Chunk, Allocation, float]


class Ring:
    def __init__(self, on_landed: OnLanded, is_held_up: Callable[[], bool]) -> None:
        """`is_held_up` says when a wait for a slot is really one for an allocation."""
        self._is_held_up = is_held_up
        self._on_landed = on_landed
        self._lock = threading.Lock()
        self._handle = ExitStack()
        self._free: SimpleQueue[Slot] = SimpleQueue()
        self._filled: SimpleQueue[Parcel | None] = SimpleQueue()
        self.staging: Staging | None = None

    def reserve(self, device: LogicalDevice, slots: int, slot_bytes: int, worker: Worker) -> None:
        """Allocate the slots, or replace smaller ones, which must then be idle."""
        worker.begin(Activity.QUEUED)
        with self._lock:
            if self.staging is None or self.staging.slot_bytes < slot_bytes:
                self.release()
                staging = self._handle.enter_context(Staging(device, slots, slot_bytes, worker))
                for slot in staging.slots:
                    self._free.put(slot)
                self.staging = staging

    def release(self) -> None:
        self._handle.close()
        self.staging, self._free = None, SimpleQueue()

    def take(self, worker: Worker) -> Slot:
        """For a reader: a slot whose previous copy has finished."""
        worker.begin(Activity.QUEUED if self._is_held_up() else Activity.BACKED_UP)
        while True:
            try:
                return self._free.get(timeout=WAIT_SLICE_S)
            except Empty:
                worker.context.check()

    def post(self, parcel: Parcel | None) -> None:
        """For a reader: hand a filled slot to `dispatch`, or say that no more will come."""
        self._filled.put(parcel)

    def send_and_wait(self, parcel: Parcel, worker: Worker) -> None:
        """For a reader: a blocking upload, which bypasses `dispatch`."""
        worker.begin(Activity.BACKED_UP)
        with self._lock:
            self._submit(parcel, worker)
            self._retire(parcel, worker)

    def dispatch(self, readers: int, worker: Worker) -> None:
        """Runs until that many readers have finished and their last copy has landed."""
        in_flight: deque[Parcel] = deque()
        while readers or in_flight:
            worker.context.check()
            if in_flight and self._filled.empty():
                self._retire(in_flight.popleft(), worker)
                continue
            worker.begin(Activity.IDLE)
            try:
                parcel = self._filled.get(timeout=WAIT_SLICE_S)
            except Empty:
                continue
            if parcel is None:
                readers -= 1
            else:
                self._submit(parcel, worker)
                in_flight.append(parcel)

    def _submit(self, parcel: Parcel, worker: Worker) -> None:
        slot, lead_bytes, chunk, target, _ = parcel
        worker.tensor = chunk.tensor_name
        worker.begin(Activity.GPU, "vkQueueSubmit")
        slot.copier.upload(slot.allocation, slot.offset_bytes + lead_bytes, target, chunk.regions)

    def _retire(self, parcel: Parcel, worker: Worker) -> None:
        slot, _, chunk, _, start_s = parcel
        worker.tensor = chunk.tensor_name
        slot.wait(worker)
        self._free.put(slot)
        self._on_landed(chunk, start_s)
