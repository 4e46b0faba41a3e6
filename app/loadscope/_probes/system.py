"""The machine around the observed processes, on this platform."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from loadscope._probes.network import Network
from loadscope._probes.panel import Panel, silent_reporter
from loadscope._probes.probe import Probe

RamGauge = Callable[[], int | None]

if sys.platform == "win32":
    from loadscope._probes.windows.system import DiskReads, PageFiles, SystemMemory

    def system_probes() -> list[Probe]:
        return [SystemMemory(), PageFiles(), DiskReads(), Network()]

    def usable_cores() -> int:
        return os.cpu_count() or 1

else:
    from loadscope._probes.linux.cgroup import cpu_quota_cores
    from loadscope._probes.linux.system import SystemMemory

    def system_probes() -> list[Probe]:
        return [SystemMemory(), Network()]

    def usable_cores() -> int:
        """Logical cores that this process may run on, less what a cgroup's quota withholds."""
        cores = len(os.sched_getaffinity(0))
        return min(cores, cpu_quota_cores() or cores)


def available_ram_bytes() -> int | None:
    """What this process could still take without swapping. File cache counts as available."""
    with ram_gauge() as read:
        return read()


@contextmanager
def ram_gauge() -> Iterator[RamGauge]:
    """The same, for one thread that asks often. Finding the limits costs more than reading them."""
    with Panel(None, [SystemMemory()], silent_reporter()) as panel:
        yield lambda: panel.read([os.getpid()]).get("available_bytes")
