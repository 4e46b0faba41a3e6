"""What a layout's tensors are searched and sorted by. Each part is worked out once, when needed."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from loadscope._analysis.graphs.curves import Floats
from loadscope._base.text import printable
from loadscope._capture.records import TensorCard

Indexes = NDArray[np.intp]
Key = TypeVar("Key", bytes, tuple[int, ...])

_NUMBER_WIDTH = 12


class Catalogue:
    """Tensors that are alike share a rank."""

    def __init__(self, tensors: Sequence[TensorCard]) -> None:
        self._tensors = tensors

    def matching(self, words: Sequence[str], among: Indexes) -> Indexes:
        """Those whose name, type or destination holds each of these case-folded words."""
        for word in words:
            texts = self._searched_texts
            among = among[np.array([word in texts[number] for number in among.tolist()], bool)]
        return among

    @cached_property
    def name_ranks(self) -> Floats:
        return _natural_ranks([tensor.name for tensor in self._tensors])

    @cached_property
    def type_ranks(self) -> Floats:
        return _natural_ranks([tensor.type_name for tensor in self._tensors])

    @cached_property
    def shape_ranks(self) -> Floats:
        return _ranks([tensor.shape for tensor in self._tensors])

    @cached_property
    def destination_ranks(self) -> Floats:
        return _natural_ranks([tensor.buffer for tensor in self._tensors])

    @cached_property
    def _searched_texts(self) -> list[str]:
        return [f"{each.name} {each.type_name} {each.buffer}".casefold() for each in self._tensors]


def _natural_ranks(texts: list[str]) -> Floats:
    """So that blk.2 sorts before blk.10."""
    # One pass over all the texts, as lines, is several times as fast as a pass over each.
    lines = printable("".join([text.replace("\n", " ") + "\n" for text in texts])).casefold()
    return _ranks(_with_padded_numbers(lines.encode()).split(b"\n")[:-1])


def _with_padded_numbers(text: bytes) -> bytes:
    codes = np.frombuffer(text, np.uint8)
    digits = (codes >= ord("0")) & (codes <= ord("9"))
    starts, ends = np.flatnonzero(np.diff(digits, prepend=False, append=False)).reshape(-1, 2).T
    missing = np.maximum(_NUMBER_WIDTH - (ends - starts), 0)
    strides = np.ones(codes.size, np.intp)  # from the place of the character before
    strides[starts] += missing
    padded = np.full(codes.size + missing.sum(), ord("0"), np.uint8)
    padded[strides.cumsum() - 1] = codes
    return padded.tobytes()


def _ranks(keys: list[Key]) -> Floats:
    # Not a set: it would lose the file's order, which is nearly sorted and so sorts fast.
    rank_of = {key: rank for rank, key in enumerate(sorted(dict.fromkeys(keys)))}
    return np.array([rank_of[key] for key in keys], np.float64)
