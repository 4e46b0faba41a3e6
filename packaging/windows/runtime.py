"""The `runtime` folder: Windows Python and the packages, with no Windows needed to make it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from bundling import binaries, python
from bundling.cache import conda_packages
from bundling.release import BUILD
from toolbox import system

HERE = Path(__file__).parent
WORK = BUILD / "windows"
STEM = f"python{python.VERSION.replace('.', '')}"

_QT_PLUGINS = (
    *("platforms/qwindows.dll", "platforms/qoffscreen.dll", "styles/qmodernwindowsstyle.dll"),
    *("iconengines/qsvgicon.dll", "imageformats/qico.dll", "imageformats/qsvg.dll"),
)


def windows_packages() -> Path:
    return conda_packages(HERE / "conda.txt", "win-64")


def write_runtime(runtime: Path, requirements: Sequence[str | Path]) -> None:
    system.provide(binaries.NEEDS)
    prefix = windows_packages()
    runtime.mkdir(exist_ok=True)
    roots = [prefix / f"{STEM}.dll", prefix / "python3.dll", prefix / "vcruntime140_1.dll"]
    roots += python.extensions_in(prefix / "DLLs")
    offered = binaries.binaries_in(prefix, "*") + binaries.binaries_in(prefix / "Library/bin")
    # The C runtime is part of Windows, which keeps it up to date.
    offered = [path for path in offered if not path.name.startswith(("api-ms-", "ucrtbase"))]
    for binary in {*roots, *binaries.reached_from(roots, binaries.by_name(offered))}:
        shutil.copyfile(binary, runtime / binary.name)
    python.zip_standard_library(prefix / "Lib", runtime / f"{STEM}.zip")
    write_import_path(runtime)
    python.install_packages(requirements, "x86_64-pc-windows-msvc", runtime / "packages")
    python.prune_qt(runtime / "packages", _QT_PLUGINS)


def write_import_path(runtime: Path, *more: str) -> None:
    """With this file, Python ignores PYTHONHOME, PYTHONPATH, the registry and other Pythons."""
    (runtime / f"{STEM}._pth").write_text("\n".join([f"{STEM}.zip", ".", "packages", *more, ""]))
