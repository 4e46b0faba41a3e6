"""The two loaders, as settings of one pipeline. Pure."""

from loadscope._engine.schedule import Schedule, Surroundings
from loadscope._engine.scheduling.llama import llama_schedule
from loadscope._engine.scheduling.tuned import tuned_schedule
from loadscope._plan.options import Loader, LoadSettings
from loadscope._plan.plan import Plan


def make_schedule(plan: Plan, settings: LoadSettings, around: Surroundings) -> Schedule:
    if settings.loader is Loader.LLAMA_CPP:
        return llama_schedule(plan, settings, around.variables)
    return tuned_schedule(plan, settings, around)
