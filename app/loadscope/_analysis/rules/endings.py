"""What to say of a load that did not finish."""

from loadscope._analysis.facts import Facts
from loadscope._analysis.rules.finding import Severity, Verdict
from loadscope._base.units import format_bytes, format_seconds
from loadscope._capture.records import Phase, Status, Topic

_IDLE = (Phase.BASELINE, Phase.HOLD, Phase.RESIDENT, Phase.UNLOAD)


def failed(facts: Facts) -> Verdict | None:
    if facts.run.status is not Status.FAILED:
        return None
    if not (failure := facts.failure):
        sentence = "The load failed, and left no reason."
        return Verdict(sentence, _how_far(facts), (), Severity.ERROR, "failed")
    advice = (failure.way_out,) if failure.way_out else ()
    return Verdict(failure.cause, _how_far(facts), advice, Severity.ERROR, failure.kind.value)


def unreadable_path(facts: Facts) -> Verdict | None:
    note = facts.note(Topic.PATH_ENCODING)
    if not note or facts.run.status is not Status.FAILED:
        return None
    return Verdict(
        "The file is fine, but this build seems unable to open a path with non-ASCII letters.",
        (*([facts.failure.cause] if facts.failure else []), note.text),
        ("Move the model to a path in plain ASCII; LLAMA_CACHE or OLLAMA_MODELS moves a cache.",),
        Severity.ERROR,
        "path-encoding",
    )


def stalled(facts: Facts) -> Verdict | None:
    note = facts.note(Topic.STALL)
    if not note or facts.run.status is Status.FAILED:
        return None
    on_gpu = facts.weights_by_device.keys() - facts.software_devices
    remedy = "Update the GPU driver" if on_gpu else "Check the drive that holds the model"
    advice = (f"{remedy}, and attach this run to your report.",)
    return Verdict(note.text, _how_far(facts), advice, Severity.WARNING, "stall")


def cancelled(facts: Facts) -> Verdict | None:
    if facts.run.status is not Status.CANCELLED:
        return None
    return Verdict("The load was cancelled.", _how_far(facts), (), Severity.INFO, "cancelled")


def interrupted(facts: Facts) -> Verdict | None:
    if facts.run.status is not Status.INTERRUPTED:
        return None
    return Verdict(
        "The run was interrupted: its records stop before the load's outcome.",
        _how_far(facts),
        (),
        Severity.WARNING,
        "interrupted",
    )


def _how_far(facts: Facts) -> tuple[str, ...]:
    evidence = []
    if mark := next((m for m in reversed(facts.marks) if m.phase not in _IDLE), None):
        after = (
            f", after {format_seconds(facts.seconds)}"
            if facts.seconds and mark.t_s < facts.end_s
            else ""
        )
        evidence.append(f"The load reached the {mark.phase.value} phase{after}.")
    total_bytes = sum(buffer.tensor_bytes or 0 for buffer in facts.run.layout.buffers)
    if facts.bytes_loaded is not None and total_bytes:
        evidence.append(
            f"{format_bytes(facts.bytes_loaded)} of {format_bytes(total_bytes)} had landed."
        )
    return tuple(evidence)
