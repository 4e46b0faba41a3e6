"""Plans for this machine: its CPU and its environment."""

import os
from collections.abc import Sequence

from loadscope._model.model import Model
from loadscope._plan.device import Device
from loadscope._plan.fit import fit_layers
from loadscope._plan.options import Placement
from loadscope._plan.plan import Plan
from loadscope._plan.planner import make_plan
from loadscope._probes.cpu_features import read_cpu_features
from loadscope._probes.system import available_ram_bytes


def plan_here(model: Model, devices: Sequence[Device], placement: Placement) -> Plan:
    """`devices` are all that were listed. Raises InputError."""
    return make_plan(model, devices, placement, cpu=read_cpu_features(), variables=os.environ)


def fit_here(
    model: Model, devices: Sequence[Device], placement: Placement, context_tokens: int
) -> int:
    """The most layers that fit on this machine now. Raises InputError."""
    return fit_layers(
        model,
        devices,
        placement,
        context_tokens,
        available_ram_bytes(),
        cpu=read_cpu_features(),
        variables=os.environ,
    )
