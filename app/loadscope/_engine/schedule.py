"""The two loaders, as settings of one pipeline. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

from loadscope._base.units import MIB
from loadscope._capture.machine import DriveKind
from loadscope._engine.memory_types import MemoryWishes
from loadscope._plan.options import Loader, LoadMode, LoadSettings, RepackOrder, Route
from loadscope._plan.plan import Buffer, BufferKind, Plan
from loadscope._plan.spelling import (
    NO_VIDMEM_VARIABLE,
    PREFER_HOST_VARIABLE,
    SYSMEM_FALLBACK_VARIABLE,
)
from loadscope._probes.nvml import NVIDIA_VENDOR_ID

CHUNK_BYTES = 4 * MIB
_BLOCK_BYTES = 256 * MIB  # small, so that copying starts early; large enough to allocate quickly
_IN_FLIGHT_BYTES = 112 * MIB  # with Python and a driver, this keeps the process within 256 MiB
_SUBMITS = 3
_MAX_READERS = 12
_MAX_READERS_FROM_DISK = 8
_HOST_READERS_BESIDE_A_DEVICE = 4
_MIN_READERS_FROM_DISK = 4  # these wait more than they work, so cores do not limit them
_SEQUENTIAL_READERS = {DriveKind.SPINNING: 1, DriveKind.NETWORK: 2}
_LLAMA_SLOTS = 4
_LLAMA_SLOT_BYTES = MIB
_LLAMA_DIRECT_SLOT_BYTES = 64 * MIB


class Order(Enum):
    FILE = auto()
    CREATION = auto()
    LARGEST_FIRST = auto()


class Temporary(Enum):
    """Whether a chunk passes through a buffer of its own on its way."""

    NONE = auto()
    KEPT = auto()  # it only grows
    FREED = auto()  # after each chunk


@dataclass(frozen=True, slots=True)
class Style:
    """How one buffer is filled."""

    order: Order
    chunk_bytes: int | None  # None: whole tensors
    block_bytes: int | None
    coalesce: bool = False  # a chunk may span tensors
    readers: int = 1
    slots: int = 1
    submits: int = 1  # in flight at once; with fewer than slots, each may carry several chunks
    blocking: bool = True  # each copy is waited for at once
    direct: bool = False  # write into device memory, where that is mapped
    copies_after_allocating: bool = False  # and no longer writes directly from then on
    allocating_holds_up_copies: bool = False
    from_disk: bool = False
    drops_pages: bool = False  # of the mapping, once they are copied
    temporary: Temporary = Temporary.NONE
    fallback: "Style | None" = None  # if the ring cannot be allocated


@dataclass(frozen=True, slots=True)
class Schedule:
    stages: tuple[tuple[str, ...], ...]  # buffer names; those of one stage fill at the same time
    styles: Mapping[str, Style]
    wishes: MemoryWishes
    follows_llama: bool  # prefetch a mapping and keep its pages; allocate everything first
    transfer_queue: bool


@dataclass(frozen=True, slots=True)
class Surroundings:
    cores: int
    drive: DriveKind
    cached: bool
    variables: Mapping[str, str]


def make_schedule(plan: Plan, settings: LoadSettings, around: Surroundings) -> Schedule:
    if settings.loader is Loader.LLAMA_CPP:
        return _llama_schedule(plan, settings, around.variables)
    return _tuned_schedule(plan, settings, around)


def drive_readers(drive: DriveKind) -> int:
    """How many reads at a time get the most from a drive."""
    return _SEQUENTIAL_READERS.get(drive, _MAX_READERS_FROM_DISK)


def _tuned_schedule(plan: Plan, settings: LoadSettings, around: Surroundings) -> Schedule:
    if settings.repack_order is not RepackOrder.AUTO and _repacks(plan):
        stages = _load_order(plan, settings.repack_order)
    elif _from_disk(settings, around) and around.drive in _SEQUENTIAL_READERS:
        stages = tuple((buffer.name,) for buffer in sorted(plan.buffers, key=_position_in_file))
    else:
        stages = (tuple(buffer.name for buffer in plan.buffers),)
    return Schedule(
        stages,
        {buffer.name: _tuned_style(buffer, plan, settings, around) for buffer in plan.buffers},
        MemoryWishes(settings.host_visible_vidmem, settings.sysmem_fallback),
        follows_llama=False,
        transfer_queue=True,
    )


def _tuned_style(buffer: Buffer, plan: Plan, settings: LoadSettings, around: Surroundings) -> Style:
    if buffer.kind is BufferKind.REPACK and settings.repack_order is not RepackOrder.AUTO:
        return replace(_whole_tensor_style(buffer, settings.repack_order), drops_pages=True)
    from_disk = _from_disk(settings, around)
    device_count = sum(each.kind is BufferKind.DEVICE for each in plan.buffers)
    readers = _reader_count(buffer, device_count, around, settings)
    style = Style(
        Order.FILE,
        settings.chunk_bytes or CHUNK_BYTES,
        min(buffer.block_bytes or _BLOCK_BYTES, _BLOCK_BYTES),
        coalesce=buffer.kind is not BufferKind.REPACK,
        readers=settings.readers or readers,
        from_disk=from_disk,
        drops_pages=True,
    )
    if buffer.kind is not BufferKind.DEVICE:
        return style
    device = next(each for each in plan.devices if each.name == buffer.device)
    mode = settings.placement.load_mode
    # With this many readers the limit is the cost of each chunk, so fewer and larger ones win.
    many = style.readers * device_count > _MAX_READERS_FROM_DISK
    chunk_bytes = settings.chunk_bytes or CHUNK_BYTES * (2 if many and mode is LoadMode.NONE else 1)
    # A chunk in flight takes a slot and, under mmap, its mapped pages too.
    room = _IN_FLIGHT_BYTES // device_count // chunk_bytes
    room -= style.readers if mode is LoadMode.MMAP else 0
    slots = max(2, style.readers, min(2 * style.readers, room))
    # A drive cannot be trusted to write into video memory: NVIDIA's answers "Bad address".
    direct = settings.host_visible_vidmem and mode is not LoadMode.DIO
    # NVIDIA's driver holds up copies while it allocates; after that they are faster than
    # direct writes. Neither matters while a drive sets the pace.
    held_up = device.vendor_id == NVIDIA_VENDOR_ID
    waits = held_up and not from_disk
    return replace(
        style,
        chunk_bytes=chunk_bytes,
        slots=slots if settings.async_uploads else style.readers,
        submits=_SUBMITS if settings.async_uploads else style.readers,
        blocking=not settings.async_uploads,
        direct=direct and settings.route is not Route.STAGED,
        allocating_holds_up_copies=held_up,
        copies_after_allocating=waits and not (direct and settings.route is Route.DIRECT),
    )


def _from_disk(settings: LoadSettings, around: Surroundings) -> bool:
    return not around.cached or settings.placement.load_mode is LoadMode.DIO


def _reader_count(
    buffer: Buffer, device_count: int, around: Surroundings, settings: LoadSettings
) -> int:
    from_disk = _from_disk(settings, around)
    if from_disk and around.drive in _SEQUENTIAL_READERS:
        return _SEQUENTIAL_READERS[around.drive]
    if from_disk:
        total = min(max(around.cores, _MIN_READERS_FROM_DISK), _MAX_READERS_FROM_DISK)
    else:
        total = min(around.cores, _MAX_READERS)
    if buffer.kind is BufferKind.DEVICE:
        return max(total // device_count, min(total, 2))
    return min(total, _HOST_READERS_BESIDE_A_DEVICE) if device_count else total


def _llama_schedule(plan: Plan, settings: LoadSettings, variables: Mapping[str, str]) -> Schedule:
    mode = settings.placement.load_mode
    devices = {device.name: device for device in plan.devices}
    # Under mmap the order is always the old one, and the mapping takes the temporary's place.
    repack_order = RepackOrder.FILE if mode is LoadMode.MMAP else settings.repack_order

    def style_for(buffer: Buffer) -> Style:
        blocking = _whole_tensor_style(buffer, repack_order)
        if buffer.kind is BufferKind.MAPPED:
            return Style(Order.FILE, CHUNK_BYTES, None, coalesce=True)
        if mode is LoadMode.MMAP:
            return replace(blocking, temporary=Temporary.NONE)
        if buffer.kind in (BufferKind.HOST, BufferKind.PINNED):
            through = Temporary.FREED if mode is LoadMode.DIO else Temporary.NONE
            return replace(blocking, temporary=through)
        on_device = buffer.kind is BufferKind.DEVICE
        if not (
            on_device and settings.async_uploads and devices[buffer.name].has_timeline_semaphores
        ):
            return blocking
        slot_bytes = _LLAMA_DIRECT_SLOT_BYTES if mode is LoadMode.DIO else _LLAMA_SLOT_BYTES
        return Style(
            blocking.order,
            settings.chunk_bytes or slot_bytes,
            buffer.block_bytes,
            slots=_LLAMA_SLOTS,
            submits=_LLAMA_SLOTS,
            blocking=False,
            fallback=blocking,
        )

    # llama.cpp asks only whether a variable is set, so "=0" switches it on too.
    wishes = MemoryWishes(
        settings.host_visible_vidmem and NO_VIDMEM_VARIABLE not in variables,
        settings.sysmem_fallback or SYSMEM_FALLBACK_VARIABLE in variables,
        prefer_host=PREFER_HOST_VARIABLE in variables,
    )
    return Schedule(
        _load_order(plan, repack_order),
        {buffer.name: style_for(buffer) for buffer in plan.buffers},
        wishes,
        follows_llama=True,
        transfer_queue="GGML_VK_ASYNC_USE_TRANSFER_QUEUE" in variables,
    )


def _whole_tensor_style(buffer: Buffer, repack_order: RepackOrder) -> Style:
    largest_first = repack_order is RepackOrder.LARGEST_FIRST
    return Style(
        Order.LARGEST_FIRST if largest_first else Order.CREATION,
        None,
        buffer.block_bytes,
        direct=True,
        temporary=Temporary.FREED if largest_first else Temporary.KEPT,
    )


def _load_order(plan: Plan, repack_order: RepackOrder) -> tuple[tuple[str, ...], ...]:
    buffers = list(plan.buffers)
    if repack_order is RepackOrder.LARGEST_FIRST:
        # Those that need a temporary go while the rest of the model is not yet in RAM.
        buffers.sort(key=lambda buffer: buffer.kind not in (BufferKind.REPACK, BufferKind.DEVICE))
    return tuple((buffer.name,) for buffer in buffers)


def _repacks(plan: Plan) -> bool:
    return any(buffer.kind is BufferKind.REPACK for buffer in plan.buffers)


def _position_in_file(buffer: Buffer) -> tuple[int, int]:
    places = ((placed.tensor.shard, placed.tensor.offset_bytes) for placed in buffer.tensors)
    return min(places, default=(0, 0))
