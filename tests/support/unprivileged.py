"""Makes file permissions bind, also where the tests run as root."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

_NOBODY = 65534


@contextmanager
def unprivileged_folder():
    """Yields an empty folder. Inside the block, root acts as an ordinary user."""
    if sys.platform == "win32":
        pytest.skip("needs POSIX permission bits")
    was_root = os.geteuid() == 0
    if was_root:
        os.seteuid(_NOBODY)
    try:
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            yield Path(folder)
    finally:
        if was_root:
            os.seteuid(0)
