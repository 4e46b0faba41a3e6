"""Takes one file out of the system's file cache, without admin rights and without changing it."""

import os
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import _winapi
    import ctypes
    from ctypes import wintypes

    _SHARE_READ_WRITE_DELETE = 0x7
    _FILE_FLAG_NO_BUFFERING = 0x20000000

    def evict(path: Path) -> None:
        """Raises OSError. NTFS purges a file that is opened unbuffered while nobody else has it."""
        # _winapi.CreateFile garbles a non-ASCII path in some versions of Python.
        create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
        create_file.restype = wintypes.HANDLE
        handle = create_file(
            str(path),
            wintypes.DWORD(_winapi.GENERIC_READ),
            _SHARE_READ_WRITE_DELETE,
            None,
            _winapi.OPEN_EXISTING,
            _FILE_FLAG_NO_BUFFERING,
            None,
        )
        if handle == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        _winapi.CloseHandle(handle)

else:

    def evict(path: Path) -> None:
        """Raises OSError. Pages that some program has mapped stay."""
        with path.open("rb") as file:
            # Pages of a fresh download cannot go until they have been written out.
            with suppress(OSError):
                os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
