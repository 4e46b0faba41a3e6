"""What is done before the clock starts."""

from loadscope._capture.records import Topic
from loadscope._engine.context import Context
from loadscope._engine.failures import spell_os_error
from loadscope._engine.job import Job
from loadscope._model.eviction import evict
from loadscope._plan.plan import Plan
from loadscope._probes.file_cache import measure_cache

_STILL_CACHED_SHARE = 0.05
_CACHED_SHARE = 0.9


def prepare_cache(job: Job, context: Context) -> bool:
    """Evict the model if a cold load is wanted. Returns whether it is known to be cached."""
    paths = [shard.path for shard in job.shards]
    if job.settings.cold:
        for path in paths:
            try:
                evict(path)
            except OSError as error:
                text = f"{path.name} could not be evicted from the cache: {spell_os_error(error)}."
                context.note(text, Topic.EVICTION, warning=True)
    state = measure_cache(paths)
    context.emit(state)
    share = state.cached_share or 0.0
    if job.settings.cold and share > _STILL_CACHED_SHARE:
        context.note(
            f"{share:.0%} of the model stayed in the file cache, so this load is not cold. Close "
            "any program that has the model loaded; a RAM disk is never cold.",
            Topic.EVICTION,
            warning=True,
        )
    return share > _CACHED_SHARE


def prepare_repack(plan: Plan, context: Context) -> None:
    """Import numpy now if the load will need it, and name the types that are only copied."""
    layouts = {
        (placed.tensor.type_name, placed.interleave)
        for buffer in plan.buffers
        for placed in buffer.tensors
        if placed.interleave
    }
    if layouts:
        from loadscope._engine.repack import can_reorder

        copied = sorted({name for name, layout in layouts if not can_reorder(name, layout)})
        if copied:
            text = f"{', '.join(copied)} tensors are copied to CPU_REPACK, not reordered."
            context.note(text, Topic.REPACK)
