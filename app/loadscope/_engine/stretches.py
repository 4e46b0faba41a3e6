"""Groups chunks into stretches of the file, each for one reader to go through by itself. Pure.

Readers that take turns look random to the system, which then stops reading ahead in large pieces.
"""

import math
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

from loadscope._base.units import MIB
from loadscope._engine.chunks import Chunk

_STRETCH_OF_A_TENSOR_BYTES = 192 * MIB  # long enough for the read-ahead to reach its full size


def stretches_of(chunks: Iterable[Chunk]) -> list[list[Chunk]]:
    """A block each, so that a tensor's ends lie together. One that fills its block is parted."""
    stretches = []
    for _, group in groupby(chunks, attrgetter("block")):
        block = list(group)
        length, spot = len(block), block[0].spot
        if spot is block[-1].spot:
            parts = math.ceil(spot.tensor.size_bytes / _STRETCH_OF_A_TENSOR_BYTES)
            length = math.ceil(length / parts)
        stretches += [block[start : start + length] for start in range(0, len(block), length)]
    return stretches
