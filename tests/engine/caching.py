"""For the routes that only a cached model takes."""

import pytest

from loadscope._probes.file_cache import measure_cache


def cache_or_skip(folder):
    shards = list(folder.glob("*.gguf"))
    for shard in shards:
        shard.read_bytes()
    if (measure_cache(shards).cached_share or 0) < 1:
        pytest.skip("the model has to be known to be cached")
