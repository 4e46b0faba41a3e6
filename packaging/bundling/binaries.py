"""Follows the imports of DLLs and shared objects, to ship those that are needed and no others."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from toolbox import system
from toolbox.commands import run

NEEDS = (system.program("objdump", "binutils"),)

_BINARY_NAME = re.compile(r"\.(exe|dll|pyd|so(\.\d+)*)$", re.IGNORECASE)
_IMPORT_LINE = re.compile(r"^\s+(?:DLL Name:|NEEDED)\s+(\S+)$", re.MULTILINE)


def binaries_in(folder: Path, pattern: str = "**/*") -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if _BINARY_NAME.search(path.name))


def by_name(binaries: Iterable[Path]) -> dict[str, Path]:
    return {path.name.lower(): path for path in binaries}


def imports_of(binary: Path) -> set[str]:
    """Names in lower case, since Windows ignores it."""
    headers = run(["objdump", "--private-headers", binary], variables={"LC_ALL": "C"}, capture=True)
    return {name.lower() for name in _IMPORT_LINE.findall(headers)}


def reached_from(roots: Iterable[Path], libraries: Mapping[str, Path]) -> set[Path]:
    """The libraries that the roots import, directly or through each other."""
    reached: set[Path] = set()
    waiting = list(roots)
    while waiting:
        found = {libraries[name] for name in imports_of(waiting.pop()) if name in libraries}
        waiting += found - reached
        reached |= found
    return reached
