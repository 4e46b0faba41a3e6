"""`--override-tensor`, and the MoE flags that are shorthand for it."""

import re
import warnings
from collections.abc import Sequence

from loadscope._base.errors import InputError
from loadscope._plan.device import Device
from loadscope._plan.options import Override, Placement
from loadscope._plan.selection import find_device

CPU = "CPU"
EXPERTS_PATTERN = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"

_POSIX_CLASSES = {
    "[:digit:]": "0-9",
    "[:alpha:]": "a-zA-Z",
    "[:alnum:]": "a-zA-Z0-9",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
}
_PYTHON_ONLY_GROUP = re.compile(r"(?<!\\)\(\?(?![:=!])")
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[[^]]*\]")
_REPEATED_GROUP = re.compile(r"\((?:\?:)?([^()]*)\)[*+{]")
_ONLY_REPEATS = re.compile(r"(?=.*[*+])(?:[^*+?][*+?]\??)+")


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """llama.cpp's patterns are ECMAScript's, with POSIX classes. Raises InputError."""
    cause = f"--override-tensor cannot use the pattern '{pattern}'"
    if _PYTHON_ONLY_GROUP.search(pattern):
        raise InputError(
            f"{cause}: llama.cpp has no inline flags, named groups or look-behind.",
            "Write it with plain groups.",
        )
    if _repeats_a_repetition(pattern):
        raise InputError(
            f"{cause}: matching a repeated repetition can take hours.",
            r"Repeat a set of characters instead of a group, as in [\w.]+",
        )
    for posix_class, members in _POSIX_CLASSES.items():
        pattern = pattern.replace(posix_class, members)
    try:
        # Python warns of set operations that it may add one day, such as [a||b].
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return re.compile(pattern, re.ASCII)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(
            f"{cause}: {error}.", r"Give a regular expression, such as blk\.[0-9]\.ffn_.*"
        ) from error


def _repeats_a_repetition(pattern: str) -> bool:
    r"""As in (\w+\.?)+, where no fixed character marks the end of one round."""
    groups = _REPEATED_GROUP.findall(_ESCAPE_OR_CLASS.sub("x", pattern))
    return any(_ONLY_REPEATS.fullmatch(choice) for group in groups for choice in group.split("|"))


def moe_overrides(placement: Placement) -> tuple[Override, ...]:
    """What --cpu-moe and --n-cpu-moe stand for."""
    if placement.cpu_moe:
        return (Override(EXPERTS_PATTERN, CPU),)
    if not placement.n_cpu_moe:
        return ()
    blocks = "|".join(map(str, range(placement.n_cpu_moe)))
    return (Override(rf"blk\.({blocks}){EXPERTS_PATTERN}", CPU),)


def targets_cpu(override: Override) -> bool:
    return override.buffer == CPU


class Overrides:
    """The first pattern that matches a name decides; the MoE flags come last."""

    def __init__(self, placement: Placement, devices: Sequence[Device]) -> None:
        self._rules = [
            (compile_pattern(override.pattern), override)
            for override in (*placement.overrides, *moe_overrides(placement))
        ]
        self._devices = {
            override: find_device(devices, override.buffer, "--override-tensor")
            for override in placement.overrides
            if not targets_cpu(override)
        }

    def first_match(self, tensor_name: str) -> Override | None:
        return next((rule for pattern, rule in self._rules if pattern.search(tensor_name)), None)

    def device_of(self, override: Override) -> Device | None:
        """None is the CPU."""
        return self._devices.get(override)
