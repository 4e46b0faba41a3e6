"""Runs other programs under a time limit, and turns their failures into one sentence."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"

Command = Sequence[str | Path]


class SetupError(Exception):
    """A step failed. The message names the cause and the way out."""


def say(message: str) -> None:
    # Standard output belongs to the app, which may be printing JSON.
    print(f"==> {message}", file=sys.stderr, flush=True)


def run(
    command: Command,
    *,
    limit_s: float = 1800,
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
    capture: bool = False,
) -> str:
    """Run a command to its end. With `capture`, return its output instead of showing it."""
    shown = shlex.join(map(str, command))
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, **(variables or {})},
            stdout=subprocess.PIPE if capture else sys.stderr,
            encoding="utf-8",
            errors="replace",
            timeout=limit_s,
        )
    except subprocess.TimeoutExpired:
        raise SetupError(f"This did not finish in {limit_s:.0f} s: {shown}") from None
    except OSError as error:
        raise SetupError(f"This could not start ({error.strerror}): {shown}") from None
    if done.returncode != 0:
        raise SetupError(f"This ended with code {done.returncode}: {shown}\n{done.stdout or ''}")
    return done.stdout or ""


def run_main(main: Callable[[], int | None]) -> NoReturn:
    # Unwinds like Ctrl-C, so that a time limit leaves no server or scratch folder behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except (SetupError, subprocess.SubprocessError) as error:
        sys.exit(f"error: {str(error).strip()}")
    except KeyboardInterrupt:
        sys.exit(130)
