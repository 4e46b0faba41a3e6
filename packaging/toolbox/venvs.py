"""Creates a virtual environment, and installs into it only when its inputs have changed."""

import hashlib
import importlib.util
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from toolbox import system
from toolbox.commands import ROOT, run, say

CONSTRAINTS = ROOT / "packaging" / "constraints.txt"

# Debian and Ubuntu leave this part of Python out.
_ENSUREPIP = system.Need(
    "Python's venv module",
    lambda: importlib.util.find_spec("ensurepip") is not None,
    apt=f"python3.{sys.version_info.minor}-venv",
)


def provide(folder: Path, requirements: Sequence[str]) -> Path:
    """Return the Python of an environment that holds the requirements at their pinned versions."""
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    created = folder / ".created"
    if not (created.exists() and _starts(python)):
        system.provide([_ENSUREPIP])
        say(f"Creating {folder}")
        run([sys.executable, "-m", "venv", *(["--clear"] if created.exists() else []), folder])
        created.touch()
    installed = folder / f".installed-{_digest(ascii(requirements).encode())}"
    inputs = _digest((ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes())
    if not installed.exists() or installed.read_text() != inputs:
        say("Installing Python packages, which can take a minute")
        pip = [str(python), "-m", "pip", "--disable-pip-version-check"]
        run([*pip, "install", "--quiet", "--constraint", CONSTRAINTS, *requirements])
        installed.write_text(inputs)
    return python


def _starts(python: Path) -> bool:
    """False once the Python that the environment was made from has gone."""
    try:
        return subprocess.run([python, "-S", "-c", ""], capture_output=True).returncode == 0
    except OSError:
        return False


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
