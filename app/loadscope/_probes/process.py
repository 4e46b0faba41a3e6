"""Memory and I/O of processes, on this platform."""

import os
import sys

from loadscope._capture.readings import HostReading
from loadscope._probes.panel import Panel, silent_reporter
from loadscope._probes.probe import Probe

if sys.platform == "win32":
    from loadscope._probes.windows.processes import Processes
else:
    from loadscope._probes.linux.processes import Processes


def process_probe() -> Probe:
    return Processes()


def read_own_memory() -> HostReading:
    """This process's fields of a HostReading; the system's stay unknown. From any thread."""
    with Panel(None, [process_probe()], silent_reporter()) as panel:
        return HostReading(**panel.read([os.getpid()]))
