"""Gives each tensor of a buffer its place, and cuts the work into chunks. Pure."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from loadscope._base.units import KIB
from loadscope._engine.messages import Piece
from loadscope._engine.schedule import Order, Style
from loadscope._engine.vk.copier import Region
from loadscope._model.model import Tensor
from loadscope._plan.plan import Buffer, Interleave, pack

_MAX_GAP_BYTES = 64 * KIB  # reading past less than this beats another call


@dataclass(frozen=True, slots=True)
class Spot:
    """Where one tensor goes."""

    number: int  # its index in the run's layout
    tensor: Tensor
    interleave: Interleave | None
    block: int
    offset_bytes: int

    @property
    def row_bytes(self) -> int:
        return self.tensor.size_bytes // max(1, math.prod(self.tensor.shape[1:]))

    def repack(self, source: memoryview, target: memoryview) -> None:
        """Write whole groups of this tensor's rows in the CPU's layout, where we know it."""
        # Imported late: numpy would add 15 MiB to every load's RAM.
        import numpy as np

        from loadscope._engine.repack import can_reorder, reorder

        if self.interleave and can_reorder(self.tensor.type_name, self.interleave):
            reorder(self.tensor.type_name, self.interleave, self.row_bytes, source, target)
        else:
            np.copyto(np.asarray(target), np.asarray(source))  # unlike a slice, it frees the GIL


@dataclass(slots=True)
class Chunk:
    """One stretch of one file, bound for one block."""

    shard: int
    offset_bytes: int
    block: int
    size_bytes: int = 0  # of the stretch, with any padding between tensors
    payload_bytes: int = 0  # without
    regions: list[Region] = field(default_factory=list)  # sources count from the stretch's start
    spots: list[Spot] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)  # one for each spot

    @property
    def tensor_name(self) -> str:
        return self.spots[0].tensor.name

    def add(self, spot: Spot, start_bytes: int, size_bytes: int) -> None:
        """Take in part of a tensor."""
        source = spot.tensor.offset_bytes + start_bytes - self.offset_bytes
        target = spot.offset_bytes + start_bytes
        if self.regions and source - self.regions[-1][0] == target - self.regions[-1][1]:
            # Padded alike on both sides, so one copy can serve both tensors.
            first_source, first_target, _ = self.regions[-1]
            self.regions[-1] = (first_source, first_target, source + size_bytes - first_source)
        else:
            self.regions.append((source, target, size_bytes))
        self.size_bytes = source + size_bytes
        self.payload_bytes += size_bytes
        self.spots.append(spot)
        self.pieces.append((spot.number, size_bytes))


@dataclass(frozen=True, slots=True)
class Arrangement:
    block_sizes_bytes: tuple[int, ...]
    spots: tuple[Spot, ...]  # in loading order


def arrange(buffer: Buffer, first_number: int, style: Style) -> Arrangement:
    numbered = list(enumerate(buffer.tensors, first_number))
    if style.order is Order.FILE:
        numbered.sort(key=lambda each: (each[1].tensor.shard, each[1].tensor.offset_bytes))
    sizes_bytes = (placed.tensor.size_bytes for _, placed in numbered)
    packing = pack(sizes_bytes, buffer.alignment_bytes, style.block_bytes)
    spots = [
        Spot(number, placed.tensor, placed.interleave, block, offset_bytes)
        for (number, placed), (block, offset_bytes) in zip(numbered, packing.spots, strict=True)
    ]
    if style.order is Order.LARGEST_FIRST:
        spots.sort(key=lambda spot: -spot.tensor.size_bytes)
    return Arrangement(packing.block_sizes_bytes, tuple(spots))


def cut(spots: Sequence[Spot], chunk_bytes: int | None, *, coalesce: bool) -> list[Chunk]:
    chunks: list[Chunk] = []
    for spot in spots:
        for start_bytes, size_bytes in _pieces(spot, chunk_bytes, on_file_grid=coalesce):
            offset_bytes = spot.tensor.offset_bytes + start_bytes
            if not (
                coalesce
                and chunk_bytes
                and chunks
                and _continues(chunks[-1], spot, offset_bytes, chunk_bytes)
            ):
                chunks.append(Chunk(spot.tensor.shard, offset_bytes, spot.block))
            chunks[-1].add(spot, start_bytes, size_bytes)
    return chunks


def _pieces(
    spot: Spot, chunk_bytes: int | None, *, on_file_grid: bool
) -> Iterator[tuple[int, int]]:
    """Cuts on the file's grid keep direct reads aligned, and give each page to one reader."""
    total_bytes = spot.tensor.size_bytes
    step_bytes = chunk_bytes or total_bytes
    if spot.interleave and total_bytes:
        group_bytes = spot.row_bytes * spot.interleave.rows
        step_bytes = max(1, step_bytes // group_bytes) * group_bytes
    grid_bytes = spot.tensor.offset_bytes if on_file_grid else 0
    start_bytes = 0
    while start_bytes < total_bytes:
        to_line_bytes = step_bytes - (grid_bytes + start_bytes) % step_bytes
        size_bytes = min(to_line_bytes, total_bytes - start_bytes)
        yield start_bytes, size_bytes
        start_bytes += size_bytes


def _continues(chunk: Chunk, spot: Spot, offset_bytes: int, chunk_bytes: int) -> bool:
    return (
        (chunk.shard, chunk.block) == (spot.tensor.shard, spot.block)
        and 0 <= offset_bytes - chunk.offset_bytes - chunk.size_bytes <= _MAX_GAP_BYTES
        and offset_bytes // chunk_bytes == chunk.offset_bytes // chunk_bytes
    )
