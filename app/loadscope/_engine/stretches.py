"""Shares chunks out so that each reader goes through a stretch of the file by itself.

Readers that take turns look random to the system, which then stops reading ahead in large pieces.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter, length_hint

from loadscope._engine.chunks import Chunk

_CHUNKS_WORTH_SHARING = 32


class Stretches:
    """Readers claim whole blocks, since no tensor spans two. The GIL makes each claim atomic."""

    def __init__(self, chunks: Sequence[Chunk], readers: int) -> None:
        self._blocks = [iter(list(each)) for _, each in groupby(chunks, attrgetter("block"))]
        self._unclaimed = dict(enumerate(self._blocks))
        self.readers = min(readers, len(self._blocks))

    def chunks_for(self, reader: int) -> Iterator[Chunk]:
        count = len(self._blocks)
        first = count * reader // self.readers
        for step in range(count):
            yield from self._unclaimed.pop((first + step) % count, ())
        # One reader cannot keep a fast drive busy, so a large tensor is not left to one at the end.
        for block in self._blocks:
            if length_hint(block) > _CHUNKS_WORTH_SHARING:
                yield from block
