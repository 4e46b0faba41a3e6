"""Files and memory by address. Every call that can take long releases the GIL."""

import sys

if sys.platform == "win32":
    from loadscope._engine.native import windows as system
else:
    from loadscope._engine.native import posix as system

__all__ = ["system"]
