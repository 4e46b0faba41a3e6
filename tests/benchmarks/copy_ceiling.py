"""How fast all cores together copy a cached file, with no GPU. Every warm load has to do that."""

import mmap
import os
import time
from concurrent.futures import ThreadPoolExecutor

from loadscope._base.units import MIB

RING_BYTES = 108 * MIB  # as the tuned loader's, so that the CPU's caches help it no more
CALL_BYTES = 64 * MIB  # so much that the GIL does not count


def copy_ceiling(path):
    threads = len(os.sched_getaffinity(0))
    share_bytes = min(RING_BYTES // threads // mmap.PAGESIZE * mmap.PAGESIZE, CALL_BYTES)
    buffers = [bytearray(b"\1") * share_bytes for _ in range(threads)]
    laps = CALL_BYTES // share_bytes
    offsets = iter(range(0, path.stat().st_size, laps * share_bytes))
    with path.open("rb") as file, ThreadPoolExecutor(threads) as pool:

        def copy(buffer):
            return sum(os.preadv(file.fileno(), [buffer] * laps, offset) for offset in offsets)

        start_s = time.perf_counter()
        return sum(pool.map(copy, buffers)) / (time.perf_counter() - start_s)
