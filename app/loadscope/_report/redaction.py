"""Copies of runs and comparisons that name no person, machine, secret or particular card."""

import contextlib
import dataclasses
import functools
import getpass
import itertools
import os
import platform
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, TypeVar, cast

import msgspec

from loadscope._analysis.comparison import Comparison
from loadscope._capture.machine import Machine
from loadscope._capture.readings import HostReading
from loadscope._capture.records import Header, Landed, TensorProgress
from loadscope._capture.run import Run
from loadscope._capture.watching import Program
from loadscope._plan.device import Device
from loadscope._report.patterns import SECRET_FLAG, SECRET_VARIABLE
from loadscope._report.scrubber import SECRET, Scrubber

Subject = TypeVar("Subject", Run, Comparison)

_WITHOUT_TEXT = (Enum, int, float, HostReading, TensorProgress, type(None))


def redact(subject: Subject) -> Subject:
    """Removes this machine's names, and those that the subject reveals of any other."""
    texts: dict[str, None] = {}
    _map_text(subject, lambda text: texts.setdefault(text) or text)
    runs = runs_of(subject)
    programs: list[Program] = [program for run in runs for program in run.all(Program)]
    devices = [card.device for run in runs for each in run.all(Machine) for card in each.gpus]
    scrubber = Scrubber(
        [*texts, *(" ".join(program.command) for program in programs)],
        homes=_own_homes(),
        users=_own_users(),
        hosts=filter(None, [platform.node()]),
        secrets=[value for name, value in os.environ.items() if SECRET_VARIABLE.fullmatch(name)],
        identifiers=[each for device in devices for each in (device.uuid, device.luid) if each],
    )
    return cast(Subject, _map_text(subject, functools.cache(scrubber.scrub)))


def runs_of(subject: Run | Comparison) -> list[Run]:
    return [subject] if isinstance(subject, Run) else [run for _, run in subject.runs]


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy with every text changed. It walks all fields, so that a new one cannot be missed."""
    if isinstance(value, _WITHOUT_TEXT):
        return value
    if isinstance(value, str):
        return change(value)
    if isinstance(value, PurePath):
        return Path(change(str(value)))
    if isinstance(value, Run):
        return Run(_map_text(record, change) for record in value.records)
    if isinstance(value, tuple):
        return tuple(_map_text(item, change) for item in _without_flag_secrets(value))
    if isinstance(value, dict):
        return {
            change(key): SECRET if _is_secret(key, item) else _map_text(item, change)
            for key, item in value.items()
        }
    return _map_fields(value, change)


def _map_fields(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Landed):
        return msgspec.structs.replace(value, buffer=change(value.buffer))
    if isinstance(value, Header):
        return msgspec.structs.replace(value, settings=_map_text(value.settings, change))
    if isinstance(value, Device):
        value = dataclasses.replace(value, uuid=None, luid=None)
    if isinstance(value, msgspec.Struct):
        names: Sequence[str] = value.__struct_fields__
    else:
        names = [field.name for field in dataclasses.fields(value)]
    return type(value)(**{name: _map_text(getattr(value, name), change) for name in names})


def _is_secret(key: str, item: object) -> bool:
    return isinstance(item, str) and bool(SECRET_VARIABLE.fullmatch(key))


def _without_flag_secrets(words: tuple[object, ...]) -> Iterator[object]:
    """In a command, a flag and its value are separate texts."""
    for before, word in itertools.pairwise((None, *words)):
        yield SECRET if isinstance(before, str) and SECRET_FLAG.fullmatch(before) else word


def _own_homes() -> list[str]:
    with contextlib.suppress(RuntimeError, OSError):
        homes = {Path.home(), Path.home().resolve()}
        return [form for home in homes if home.name for form in (str(home), home.as_posix())]
    return []


def _own_users() -> list[str]:
    with contextlib.suppress(KeyError, OSError, ImportError):
        return [getpass.getuser()]
    return []
