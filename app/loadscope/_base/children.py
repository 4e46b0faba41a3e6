"""How Loadscope starts its own child processes."""

import subprocess
import sys

if sys.platform == "win32":
    NO_CONSOLE_WINDOW = subprocess.CREATE_NO_WINDOW
else:
    NO_CONSOLE_WINDOW = 0


def module_command(module: str) -> list[str]:
    """The command that runs one of our modules. Pass `creationflags=NO_CONSOLE_WINDOW` with it."""
    # -P keeps the current folder, which may hold anything, off the child's import path.
    return [sys.executable, "-P", "-m", module]
