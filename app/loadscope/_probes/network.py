"""The machine's network traffic, which stands for the upload to a watched RPC device."""

import os
from collections.abc import Sequence

from loadscope._probes.linux.files import kernel_path
from loadscope._probes.probe import Findings, Probe, Unknown

_NOT_WATCHING = Unknown("Network traffic is read only while another program is watched.")


class Network(Probe):
    name = "network counters of the whole machine"
    fields = ("network_received_bytes", "network_sent_bytes")

    def __init__(self) -> None:
        self._last: dict[str, tuple[int, int]] = {}
        self._received_bytes = self._sent_bytes = 0

    def read(self, pids: Sequence[int]) -> Findings:
        """Counts from the first reading, so that an adapter may come or go."""
        if list(pids) == [os.getpid()]:
            return dict.fromkeys(self.fields, _NOT_WATCHING)
        import psutil  # here, to keep it out of the loader's process

        counters = psutil.net_io_counters(pernic=True)
        now = {
            name: (counters[name].bytes_recv, counters[name].bytes_sent)
            for name in _outward(list(counters))
        }
        for name in now.keys() & self._last.keys():
            self._received_bytes += max(0, now[name][0] - self._last[name][0])
            self._sent_bytes += max(0, now[name][1] - self._last[name][1])
        self._last = now
        return dict(zip(self.fields, (self._received_bytes, self._sent_bytes), strict=True))


def _outward(names: Sequence[str]) -> list[str]:
    """Bridges and tunnels repeat the hardware's traffic; a container has only those."""
    hardware = [name for name in names if kernel_path("sys/class/net", name, "device").exists()]
    return hardware or [name for name in names if name != "lo" and not name.startswith("Loopback")]
