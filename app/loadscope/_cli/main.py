"""Parses the command line, and turns every error into a message and an exit code."""

import argparse
import errno
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from loadscope._base.crashes import describe_crash
from loadscope._base.errors import InputError, LoadscopeError
from loadscope._base.version import VERSION
from loadscope._cli.output import ExitCode, print_error

# Each names a module here with add_arguments(parser) and run(arguments) -> ExitCode.
_COMMANDS = {
    "devices": "list the Vulkan devices",
    "inspect": "describe a model",
    "models": "list the models on this machine",
    "plan": "show what would go where, as llama.cpp places it",
    "load": "load a model and record the run",
    "show": "summarise a saved run",
    "compare": "time every load mode and rank them",
    "report": "write a bug report from a run",
    "watch": "record another program's load, or read its log",
}

# Even asking whether such a path exists raises these.
_BAD_PATH_ERRORS = (errno.ENAMETOOLONG, errno.EACCES)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    _tolerate_any_text()
    try:
        if words and words[0] in _COMMANDS:
            return _run_command(words[0], words[1:])
        return _open_window(words)
    except LoadscopeError as error:
        print_error(str(error))
        return ExitCode.BAD_INPUT if isinstance(error, InputError) else ExitCode.FAILED
    except KeyboardInterrupt:
        return ExitCode.CANCELLED
    except BrokenPipeError:
        # The reader has gone, as in `| head`; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.FAILED
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _BAD_PATH_ERRORS and error.filename:
            print_error(f"Cannot use {error.filename}: {error.strerror}. Check the path.")
            return ExitCode.BAD_INPUT
        print_error(describe_crash(error))
        return ExitCode.FAILED


def _run_command(name: str, words: list[str]) -> int:
    # Imported on demand, so that no command pays for another's libraries.
    command = import_module(f"loadscope._cli.{name}")
    parser = argparse.ArgumentParser(
        prog=f"loadscope {name}", description=command.__doc__, allow_abbrev=False
    )
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    command.add_arguments(parser)
    exit_code: ExitCode = command.run(parser.parse_args(words))
    return exit_code


def _open_window(words: list[str]) -> int:
    listing = "\n".join(f"  {name:<9}{purpose}" for name, purpose in _COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="loadscope",
        usage="loadscope [MODEL or RUN]\n       loadscope COMMAND [--help] ...",
        description="Watch a GGUF model load. Without a command, the window opens.",
        epilog=f"commands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"Loadscope {VERSION}")
    parser.add_argument("file", nargs="?", type=Path, help="a model or a saved run to open")
    if words and words[0].isalpha() and not Path(words[0]).exists():
        raise InputError(
            f"{words[0]} is neither a command nor a file.",
            f"The commands are {', '.join(_COMMANDS)}.",
        )
    file = parser.parse_args(words).file

    from loadscope._gui.app import run_window

    return run_window(file)


def _tolerate_any_text() -> None:
    """A model's name may hold characters that the terminal's encoding lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
