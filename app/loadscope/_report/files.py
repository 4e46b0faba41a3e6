"""Writes an export whole or not at all, and never over a model or a run."""

import tempfile
from pathlib import Path

from loadscope._base.atomic import replacing
from loadscope._base.errors import InputError
from loadscope._base.units import MIB
from loadscope._capture.reader import looks_like_run

_ELSEWHERE = "Choose another place."


def refuse_to_replace(path: Path, source: Path | None = None, *, is_run: bool = False) -> None:
    """`is_run` lets a report's run replace that of an earlier report, unless that is `source`."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder.", _ELSEWHERE)
        if not path.is_file():
            return
        if source and source.exists() and path.samefile(source):
            raise InputError(f"Writing {path} would replace the run itself.", _ELSEWHERE)
        with path.open("rb") as file:
            is_model = file.read(4) == b"GGUF"
        if is_model or (looks_like_run(path) and not is_run):
            kind = "a model" if is_model else "a run"
            raise InputError(f"{path} is {kind}, and would be lost.", _ELSEWHERE)
    except OSError as error:
        raise _unwritable(path, error) from error


def write_whole(path: Path, content: bytes) -> None:
    try:
        with replacing(path) as draft:
            draft.write_bytes(content)
    except InputError as error:
        raise InputError(error.cause, _ELSEWHERE) from error


def read_earlier(path: Path) -> str | None:
    """The start of the text file that is about to be replaced, if there is one."""
    try:
        if not path.is_file():
            return None
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.read(MIB)
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to {path}: {error.strerror}.", _ELSEWHERE)


def check_folder(folder: Path) -> None:
    """Refuse, before long work, a folder that cannot be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise _unwritable(folder, error) from error
