"""What loadscope-gui.exe runs. Standard error is its log file."""

import runpy
import sys
from pathlib import Path

# Children run as the console program, whose console is hidden: Windows shows a busy cursor for
# every windowed program that starts.
sys.executable = str(Path(sys.executable).with_name("loadscope.exe"))
runpy.run_module("loadscope", run_name="__main__")
