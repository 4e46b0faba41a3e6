"""Add this copy of Loadscope to the applications menu, and open models and runs with it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

_FILE_TYPES = """<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-gguf">
    <comment>GGUF model</comment>
    <glob pattern="*.gguf"/>
  </mime-type>
  <mime-type type="application/x-loadscope-run">
    <comment>Loadscope run</comment>
    <icon name="loadscope"/>
    <glob pattern="*.loadscope"/>
  </mime-type>
</mime-info>
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="add-to-menu", description=__doc__)
    parser.add_argument("--remove", action="store_true", help="take it out again")
    remove = parser.parse_args().remove
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    try:
        for name, content in _files(bundle=Path(sys.executable).parents[2]).items():
            if remove:
                (data / name).unlink(missing_ok=True)
            else:
                (data / name).parent.mkdir(parents=True, exist_ok=True)
                (data / name).write_bytes(content)
    except OSError as error:
        sys.exit(f"The menu could not be changed: {error}")
    _refresh("update-mime-database", data / "mime")
    _refresh("update-desktop-database", data / "applications")
    print(f"Loadscope is {'no longer' if remove else 'now'} in the applications menu.")


def _files(bundle: Path) -> dict[str, bytes]:
    entry = (bundle / "loadscope.desktop").read_text(encoding="utf-8")
    entry = entry.replace("Exec=loadscope", f"Exec={quote_for_entry(str(bundle / 'loadscope'))}")
    return {
        "applications/loadscope.desktop": os.fsencode(entry),
        "icons/hicolor/scalable/apps/loadscope.svg": (bundle / "loadscope.svg").read_bytes(),
        "mime/packages/loadscope.xml": _FILE_TYPES.encode(),
    }


def quote_for_entry(word: str) -> str:
    """A desktop entry is unescaped twice: as a value, then as a command line."""
    quoted = re.sub(r'(["`$\\])', r"\\\1", word)
    return '"' + quoted.replace("\\", "\\\\").replace("\n", "\\n").replace("%", "%%") + '"'


def _refresh(tool: str, folder: Path) -> None:
    if shutil.which(tool) and folder.is_dir():
        subprocess.run([tool, folder], capture_output=True)


if __name__ == "__main__":
    main()
