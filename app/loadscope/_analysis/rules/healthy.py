"""What to say of a finished load in which no rule found a fault."""

from loadscope._analysis.facts import Facts
from loadscope._analysis.rules.advice import percent
from loadscope._analysis.rules.finding import Severity, Verdict
from loadscope._base.units import GB, format_bytes, format_rate, format_seconds
from loadscope._capture.records import TimeSplit
from loadscope._plan.device import DeviceKind
from loadscope._plan.options import Loader

QUICK_S = 5.0
FAST_BYTES_PER_S = GB

_REAL_GPUS = (DeviceKind.DISCRETE, DeviceKind.INTEGRATED)


def time_parts(split: TimeSplit) -> dict[str, float]:
    """Seconds, by the words that name each part."""
    return {
        "opening": split.open_s,
        "allocating and mapping": split.allocate_s,
        "waiting for the disk": split.disk_wait_s,
        "copying": split.copy_s,
        "waiting for the GPU": split.gpu_wait_s,
    }


def without_fault(facts: Facts) -> Verdict:
    """Healthy where the load was quick or fast; otherwise it admits to not knowing."""
    seconds, rate = facts.seconds, facts.bytes_per_s
    evidence = (*_largest_part(facts), *software_remarks(facts))
    if seconds is None:
        sentence = "Inconclusive: nothing points to a fault, but this run does not time the load."
        advice = ("To time it, let Loadscope launch the program.",)
        return Verdict(sentence, evidence, advice, Severity.INFO, "inconclusive")
    size = format_bytes(facts.bytes_loaded) if facts.bytes_loaded else "the model"
    loaded = f"{size} loaded in {format_seconds(seconds)}"
    if seconds <= QUICK_S or (rate or 0) >= FAST_BYTES_PER_S:
        return Verdict(f"Nothing looks wrong: {loaded}.", evidence, (), Severity.OK, "healthy")
    sentence = f"Inconclusive: {loaded}, and no reading points to a cause."
    rates = (f"That is {format_rate(rate)}.",) if rate else ()
    next_step = (
        "Load the same model with the tuned loader to see what this machine can do."
        if facts.loader is Loader.WATCH
        else "Run Compare to see whether another load mode is faster."
    )
    return Verdict(sentence, rates + evidence, (next_step,), Severity.INFO, "inconclusive")


def _largest_part(facts: Facts) -> tuple[str, ...]:
    split = facts.run.latest(TimeSplit)
    parts = time_parts(split) if split else {}
    if (whole_s := sum(parts.values())) <= 0:
        return ()
    words = max(parts, key=lambda part: parts[part])
    share = percent(parts[words] / whole_s)
    if not facts.cards_in_use(*_REAL_GPUS):
        words = words.replace("GPU", "device")
    return (f"The largest part was {words}: {share} of the time.",)


def software_remarks(facts: Facts) -> tuple[str, ...]:
    return tuple(
        f"{name} is a software device: its memory is system RAM, and its speed says "
        "nothing about a GPU."
        for name in facts.software_devices
    )
