"""Installs programs from conda-forge, with whichever conda client the machine has."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from toolbox.commands import SetupError, run, say


def find_client() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def create(prefix: Path, specs: Sequence[str], *, platform: str | None = None) -> None:
    """Install into a new folder. For a named platform, install just `specs`: no dependencies."""
    client = find_client()
    if client is None:
        raise SetupError("This needs a conda client. Put micromamba, mamba or conda on PATH.")
    say(f"Installing {specs[0]} from conda-forge into {prefix}")
    shutil.rmtree(prefix, ignore_errors=True)
    command = [client, "create", "--yes", "--quiet", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge"]
    if platform is not None:
        command += ["--platform", platform, "--no-deps"]
    try:
        run([*command, *specs])
    except BaseException:
        # Half an installation would pass for a whole one next time.
        shutil.rmtree(prefix, ignore_errors=True)
        raise
