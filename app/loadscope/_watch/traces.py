"""Finds the model and the log of a process that we did not start."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from loadscope._base.errors import InputError
from loadscope._watch.command import model_named_in
from loadscope._watch.feeds import LogFile
from loadscope._watch.runtimes import describe


def model_of(processes: Iterable[psutil.Process]) -> Path | None:
    """From a command line, or else from the files that are open."""
    for process in processes:
        folder = Path()
        with suppress(psutil.Error, OSError):
            folder = Path(process.cwd())
        with suppress(psutil.Error, OSError):
            if path := model_named_in(process.cmdline()[1:], folder):
                return path
            for file in process.open_files():
                if file.path.endswith(".gguf"):
                    return Path(file.path)
    return None


def log_of(process: psutil.Process) -> tuple[LogFile, bool] | None:
    """A file that it logs to, and whether that is its own rather than its server's."""
    if log := _error_output(process):
        return log, True
    with suppress(psutil.Error):
        # Ollama copies what its runners print to its own log.
        for server in (process, *process.parents()[:1]):
            if describe(server).runtime == "Ollama":
                log = _error_output(server) or _ollama_app_log()
                return (log, False) if log else None
    return None


def _error_output(process: psutil.Process) -> LogFile | None:
    return _open(Path(f"/proc/{process.pid}/fd/2")) if psutil.LINUX else None


def _ollama_app_log() -> LogFile | None:
    folder = os.environ.get("LOCALAPPDATA")
    return _open(Path(folder, "Ollama", "server.log")) if folder else None


def _open(path: Path) -> LogFile | None:
    """Only a regular file: reading a pipe or a terminal would take lines from their reader."""
    with suppress(OSError, InputError):
        if path.is_file():
            return LogFile(path.resolve(strict=True))
    return None
