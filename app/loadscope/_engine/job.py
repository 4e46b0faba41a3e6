"""What the engine process is given."""

from dataclasses import dataclass

from loadscope._model.model import Shard
from loadscope._plan.options import LoadSettings
from loadscope._plan.plan import Plan


@dataclass(frozen=True, slots=True)
class Job:
    shards: tuple[Shard, ...]
    plan: Plan
    settings: LoadSettings
