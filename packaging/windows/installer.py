"""Wraps a folder in the NSIS installer, and signs programs when asked to."""

import os
from pathlib import Path, PureWindowsPath

from toolbox import system
from toolbox.commands import run
from windows.launchers import version_numbers
from windows.runtime import HERE, WORK

NEEDS = (system.program("makensis", "nsis"), system.program("convert", "imagemagick"))

_SIGN_VARIABLE = "LOADSCOPE_SIGNER"


def write_installer(bundle: Path, output: Path, version: str, *, quick: bool) -> None:
    (WORK / "remove-files.nsh").write_text(removal_script(bundle), encoding="utf-8")
    banner = ["-resize", "96x96", "-background", "#f3f5f8", "-gravity", "center"]
    banner += ["-extent", "164x314", "-alpha", "off", "-type", "TrueColor", "BMP3:banner.bmp"]
    run(["convert", "icon-256.png", *banner], folder=WORK)
    definitions = {
        "VERSION": version,
        "VERSION_NUMBERS": ".".join(version_numbers(version)),
        "BUNDLE": bundle,
        "WORK": WORK,
        "OUTPUT": output,
        "COMPRESSOR": "zlib" if quick else "lzma",
        "SIZE_KIB": sum(path.stat().st_size for path in bundle.rglob("*")) // 1024,
    }
    if signer := os.environ.get(_SIGN_VARIABLE):
        definitions["SIGNER"] = signer
    options = [f"-D{name}={value}" for name, value in definitions.items()]
    command: list[str | Path] = ["makensis", "-V2", "-WX", *options, HERE / "installer.nsi"]
    run(command, variables={"LC_ALL": "C.UTF-8"})
    sign(output)


def removal_script(bundle: Path) -> str:
    """NSIS commands that delete exactly these files, and each folder once it is empty."""
    lines = []
    for path in sorted(bundle.rglob("*"), reverse=True):
        name = str(PureWindowsPath(path.relative_to(bundle))).replace("$", "$$")
        lines.append(f'{"RMDir" if path.is_dir() else "Delete"} "$INSTDIR\\{name}"\n')
    return "".join(lines)


def sign(program: Path) -> None:
    if signer := os.environ.get(_SIGN_VARIABLE):
        run([signer, program])
