"""Checks that Windows can find every DLL that the bundle imports.

Wine cannot show this: it has DLLs of its own, such as msvcp140.dll, that a fresh Windows lacks.
"""

from fnmatch import fnmatch
from pathlib import Path

from bundling import binaries
from bundling.cache import listed_in

# The launcher adds the first to the search path, and PySide6 and numpy add the others.
_SEARCHED_BY = {
    "runtime": "runtime",
    "runtime/packages/PySide6": "runtime/packages/PySide6",
    "runtime/packages/shiboken6": "runtime/packages/PySide6",
    "runtime/packages/numpy.libs": "runtime/packages/numpy",
}


def missing_imports(bundle: Path) -> list[str]:
    system = listed_in(Path(__file__).with_name("system-dlls.txt"))
    return [
        f"{binary.relative_to(bundle)} imports {name}"
        for binary in binaries.binaries_in(bundle)
        for name in sorted(binaries.imports_of(binary) - _within_reach(binary, bundle))
        if not any(fnmatch(name, pattern) for pattern in system)
    ]


def _within_reach(binary: Path, bundle: Path) -> set[str]:
    folders = [binary.parent]
    folders += [
        bundle / folder
        for folder, user in _SEARCHED_BY.items()
        if binary.is_relative_to(bundle / user)
    ]
    return {path.name.lower() for folder in folders for path in folder.glob("*")}
