"""Planned buffers, without a model."""

from itertools import accumulate

from loadscope._base.units import round_up
from loadscope._model.model import Tensor
from loadscope._plan.plan import Buffer, BufferKind, PlacedTensor


def buffer_of(sizes_bytes, alignment_bytes=32):
    offsets = accumulate((round_up(size, 32) for size in sizes_bytes), initial=96)
    tensors = tuple(
        PlacedTensor(Tensor(f"t{index}", "I8", (size,), 0, offset, size), None)
        for index, (size, offset) in enumerate(zip(sizes_bytes, offsets, strict=False))
    )
    return Buffer("Vulkan0", BufferKind.DEVICE, "Vulkan0", 0, tensors, alignment_bytes, None)
