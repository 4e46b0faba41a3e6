"""Says by how much a plan does not fit, and what to change."""

import re
from collections.abc import Iterator, Sequence

from loadscope._base.units import GIB, format_bytes
from loadscope._model.model import Model
from loadscope._plan.device import DeviceKind
from loadscope._plan.kv_cache import kv_bytes_by_layer
from loadscope._plan.overrides import EXPERTS_PATTERN
from loadscope._plan.plan import BufferKind, Plan
from loadscope._plan.rooms import Room, rooms_of

MARGIN_BYTES = GIB  # for compute buffers and the desktop; llama.cpp's --fit keeps the same

_SMALLEST_CONTEXT_TOKENS = 512


def advise(
    model: Model, plan: Plan, rooms: Sequence[Room], context_tokens: int | None
) -> Iterator[str]:
    """One short paragraph for each memory that is too small. The host's room is the last."""
    for index, room in enumerate(rooms):
        if room.device and room.device.kind is DeviceKind.SOFTWARE:
            continue  # its memory is the host's, which speaks for it
        if room.shortfall_bytes:
            changes = list(
                _device_changes(plan, room, rooms) if room.device else _host_changes(plan, rooms)
            )
            if tokens := _shorter_context(model, plan, index, room, context_tokens):
                changes.append(f"shorten the context to {tokens:,} tokens (-c {tokens})")
            yield f"{_shortage(room)} {_one_of(changes)}"
        elif (
            room.free_bytes is not None and room.needed_bytes + room.mapped_bytes > room.free_bytes
        ):
            excess = format_bytes(room.needed_bytes + room.mapped_bytes - room.free_bytes)
            yield (
                f"The mapped weights exceed free RAM by {excess}. They load, but are read from "
                "the drive again and again as the model runs. Offload more layers, or use a "
                "smaller quantisation."
            )


def _shortage(room: Room) -> str:
    needs = f"it needs {format_bytes(room.needed_bytes)}"
    shortfall = format_bytes(room.shortfall_bytes)
    if room.free_bytes is None:
        total = format_bytes(room.total_bytes)
        return f"{room.name} is short by at least {shortfall}: {needs} and has {total} in all."
    free = format_bytes(room.free_bytes)
    return f"{room.name} is short by {shortfall}: {needs} and has {free} free."


def _one_of(changes: Sequence[str]) -> str:
    sentence = ", ".join([*changes, "or use a smaller quantisation."])
    return sentence[0].upper() + sentence[1:]


def _device_changes(plan: Plan, room: Room, rooms: Sequence[Room]) -> Iterator[str]:
    yield "offload fewer layers (-ngl)"
    if blocks := _expert_blocks_to_move(plan, room):
        yield f"keep experts on the CPU (--n-cpu-moe {blocks})"
    if roomy := _with_room_to_spare(rooms, room):
        yield f"give {roomy.name} a larger share (-ts)"


def _host_changes(plan: Plan, rooms: Sequence[Room]) -> Iterator[str]:
    kinds = {buffer.kind for buffer in plan.buffers}
    if kinds & {BufferKind.HOST, BufferKind.PINNED}:
        yield "map the file (--load-mode mmap)"
    if BufferKind.REPACK in kinds:
        yield "leave repacked weights in the file (--no-repack)"
    if rooms[-1].shared_bytes:
        yield "offload fewer layers to devices that share this RAM (-ngl)"
    roomy = _with_room_to_spare(rooms, rooms[-1])
    if roomy and None in plan.layer_devices:
        yield f"offload more layers to {roomy.name} (-ngl)"
    yield "close other programs"


def _with_room_to_spare(rooms: Sequence[Room], short: Room) -> Room | None:
    for room in rooms:
        spare_bytes = (room.free_bytes or 0) - room.needed_bytes - MARGIN_BYTES
        has_own_memory = room.device and not room.device.shares_host_memory
        if has_own_memory and spare_bytes >= (short.shortfall_bytes or 0):
            return room
    return None


def _expert_blocks_to_move(plan: Plan, room: Room) -> int | None:
    """The least --n-cpu-moe that leaves this device its margin, if any does."""
    excess_bytes = (room.shortfall_bytes or 0) + MARGIN_BYTES
    held = (placed for b in plan.buffers if b.name == room.name for placed in b.tensors)
    for placed in held:
        if placed.layer is not None and re.search(EXPERTS_PATTERN, placed.tensor.name):
            excess_bytes -= placed.tensor.size_bytes
            if excess_bytes <= 0:
                return placed.layer + 1
    return None


def _shorter_context(
    model: Model, plan: Plan, index: int, room: Room, context_tokens: int | None
) -> int | None:
    """The longest of the halved contexts that makes up the shortfall, if any does."""
    allowed_bytes = room.needed_bytes - (room.shortfall_bytes or 0)
    tokens = (context_tokens or 0) // 2
    while tokens >= _SMALLEST_CONTEXT_TOKENS:
        smaller = rooms_of(plan, kv_bytes_by_layer(model, tokens), None)[index]
        if smaller.needed_bytes <= allowed_bytes:
            return tokens
        tokens //= 2
    return None
