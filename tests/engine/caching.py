"""For the routes that only a cached model takes."""

import pytest

from loadscope._capture.records import CacheState
from loadscope._engine.script import _SHARE_THAT_IS_CACHED
from loadscope._probes.file_cache import measure_cache


def cache_or_skip(folder):
    shards = list(folder.glob("*.gguf"))
    for shard in shards:
        shard.read_bytes()
    if (measure_cache(shards).cached_share or 0) < 1:
        pytest.skip("the model has to be known to be cached")


def skip_if_evicted(run):
    """The kernel may take the pages back before the load looks."""
    if run.latest(CacheState).cached_share <= _SHARE_THAT_IS_CACHED:
        pytest.skip("the model left the file cache before its load")
