"""One plain sentence for a run, with its evidence and what to try."""

from collections.abc import Callable

from loadscope._analysis.facts import Facts
from loadscope._analysis.rules import endings
from loadscope._analysis.rules.finding import Severity, Verdict
from loadscope._capture.run import Run

__all__ = ["Severity", "Verdict", "diagnose", "judge"]

Rule = Callable[[Facts], Verdict | None]

RULES: tuple[Rule, ...] = (endings.failed, endings.stalled, endings.cancelled, endings.interrupted)


def judge(run: Run) -> Verdict:
    return diagnose(Facts(run))[0]


def diagnose(facts: Facts) -> tuple[Verdict, ...]:
    """The verdict, then every other finding."""
    found = tuple(verdict for rule in RULES if (verdict := rule(facts)))
    sentence = "Inconclusive: no reading points to a fault."
    return found or (Verdict(sentence, (), (), Severity.INFO, "inconclusive"),)
