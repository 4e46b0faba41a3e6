"""Saves a run as it goes."""

import secrets
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from loadscope._base.errors import InputError
from loadscope._base.folders import DATA_FOLDER_VARIABLE, runs_folder
from loadscope._base.units import MIB, format_bytes
from loadscope._capture.codec import encode
from loadscope._capture.reader import MAX_RUN_BYTES, RUN_SUFFIX, is_plain_run
from loadscope._capture.records import Note, Outcome, Record, Topic

_ROOM_FOR_THE_OUTCOME_BYTES = MIB


def new_run_path() -> Path:
    """A name in the history that no other copy of the app will pick."""
    return runs_folder() / f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}{RUN_SUFFIX}"


def check_output(path: Path) -> None:
    """Refuse, before any work, a destination that cannot be written or that holds other data."""
    way_out = "Choose another name for the run."
    try:
        if path.is_dir() or path.is_fifo():
            raise InputError(f"{path} is a {'folder' if path.is_dir() else 'pipe'}.", way_out)
        # An archive that holds a run may hold much else.
        if path.is_file() and path.stat().st_size and not is_plain_run(path):
            raise InputError(f"{path} exists and is not a Loadscope run.", way_out)
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = path.exists()
        path.open("ab").close()
        if not existed:
            path.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.", way_out) from error


def write_run(records: Iterable[Record], path: Path) -> None:
    """Write a finished run. Raises OSError."""
    path.write_bytes(b"".join(map(encode, records)))


def saved(records: Iterable[Record], path: Path) -> Iterator[Record]:
    """Pass records through, appending each to a file. If that fails, a note says so once."""
    file = _GrowingFile(path)
    t_s = 0.0
    try:
        for record in records:
            t_s = getattr(record, "t_s", t_s)
            problem = file.append(record)
            yield record
            if problem:
                note = Note(t_s, problem, Topic.NOT_SAVED, warning=True)
                file.append(note)
                yield note
    finally:
        file.close()


class _GrowingFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._size_bytes = 0
        self._broken = False
        self._full = False

    def append(self, record: Record) -> str | None:
        """Returns a problem the first time that it occurs."""
        if self._broken:
            return None
        line = encode(record)
        room_bytes = MAX_RUN_BYTES - self._size_bytes - len(line)
        if self._full:
            if not isinstance(record, Outcome | Note) or room_bytes < 0:
                return None
        elif room_bytes < _ROOM_FOR_THE_OUTCOME_BYTES:
            self._full = True
            return (
                f"The run file is full ({format_bytes(MAX_RUN_BYTES)}): it keeps no more readings."
            )
        try:
            self._write(line)
        except OSError as error:
            self._broken = True
            return (
                f"This run is not being saved: {error.strerror} ({self._path.parent}). Free some "
                f"space there, or set {DATA_FOLDER_VARIABLE} to a folder that can be written."
            )
        return None

    def _write(self, line: bytes) -> None:
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Unbuffered, so that a killed app leaves every record that it had received.
            self._file = self._path.open("wb", buffering=0)
        self._size_bytes += len(line)
        while line:
            line = line[self._file.write(line) :]

    def close(self) -> None:
        if self._file:
            self._file.close()
