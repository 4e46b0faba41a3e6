"""One checked GGUF file: a whole model, or one shard of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

from loadscope._base.errors import InputError
from loadscope._base.units import round_up
from loadscope._model import limits
from loadscope._model.extents import end_of, locate_tensors
from loadscope._model.faults import IncompleteError, damaged
from loadscope._model.files import open_model_file
from loadscope._model.header import MAGIC, Header, parse_header
from loadscope._model.lookalikes import mangled_as_text, unjoined_piece
from loadscope._model.model import Tensor


@dataclass(frozen=True, slots=True)
class Part:
    path: Path
    header: Header
    tensors: tuple[Tensor, ...]
    index: int  # from 0
    count: int


def read_part(path: Path) -> Part:
    try:
        with open_model_file(path) as file:
            header = _checked_header(file, path)
            index, count = _place_in_split(header, path)
            tensors = locate_tensors(header, path, index)
            if count > 1 and _another_file_follows(file, header, tensors):
                raise InputError(
                    f"{path.name} holds several shards joined into one file, as `cat` leaves them.",
                    "Shards must stay apart: open the first of the original files, "
                    "or join those with `llama-gguf-split --merge`.",
                )
    except IncompleteError as error:
        raise unjoined_piece(path) or error from None
    return Part(path, header, tensors, index, count)


def _checked_header(file: FileIO, path: Path) -> Header:
    try:
        return parse_header(file, path)
    except InputError as error:
        raise mangled_as_text(file, path) or error from None


def _place_in_split(header: Header, path: Path) -> tuple[int, int]:
    count, index = header.metadata.get("split.count", 1), header.metadata.get("split.no")
    if count in (0, 1):  # llama-gguf-split --merge leaves 0
        return 0, 1
    if type(count) is not int or type(index) is not int or not 0 <= index < count:
        raise damaged(path, "its split.no and split.count do not name a shard")
    limits.SHARDS.check(count, path)
    return index, count


def _another_file_follows(file: FileIO, header: Header, tensors: Sequence[Tensor]) -> bool:
    end = max(map(end_of, tensors), default=header.size_bytes)
    for start in (end, round_up(end, header.alignment_bytes)):
        if start < header.file_bytes:
            file.seek(start)
            if file.read(len(MAGIC)) == MAGIC:
                return True
    return False
