"""A run's verdict: one sentence, its evidence, and what to try."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from loadscope._analysis.verdict import Severity, Verdict
from loadscope._gui.dialogs.common import Dialog, default_button
from loadscope._gui.widgets.buttons import CopyButton, button
from loadscope._gui.widgets.icons import IconLabel, tone_icon
from loadscope._gui.widgets.labels import ElidedLabel, Label, Remark, Tone, restyle, shortened
from loadscope._gui.widgets.layouts import STRETCH, Card, column, lay_out, row, scrolling

_TONES = {
    Severity.OK: Tone.GOOD,
    Severity.INFO: Tone.PLAIN,
    Severity.WARNING: Tone.WARNING,
    Severity.ERROR: Tone.BAD,
}
_MAX_SENTENCE_CHARACTERS = 420


def as_text(verdict: Verdict) -> str:
    return "\n".join((verdict.sentence, *verdict.evidence, *verdict.advice))


class VerdictCard(Card):
    """Keeps to a few lines, so that the plots keep their room. Details has the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._findings: tuple[Verdict, ...] = ()
        self._icon = IconLabel(tone_icon(Tone.PLAIN), 20)
        self.sentence = Label(role="strong", wrap=True)
        self.evidence = ElidedLabel(role="muted")
        self.advice = Remark(role="")
        self.sentence.make_selectable()
        self.advice.make_selectable()
        self.details = button("Details", self._show_details, role="small")
        self.copy = CopyButton("Copy", lambda: as_text(self._findings[0]), role="small")
        words = column(STRETCH, self.sentence, self.evidence, self.advice, STRETCH, spacing=1)
        line = row(self._icon, words, row(self.details, self.copy), spacing=11, grow=words)
        lay_out(self, line, (12, 6, 12, 6))

    def show_findings(self, verdict: Verdict, others: tuple[Verdict, ...] = ()) -> None:
        self._findings = (verdict, *others)
        tone = _TONES[verdict.severity]
        self._icon.set_icon(tone_icon(tone))
        restyle(self, "tone", Tone.PLAIN if tone is Tone.GOOD else tone)
        self.sentence.setText(shortened(verdict.sentence, _MAX_SENTENCE_CHARACTERS))
        self.evidence.setText(" ".join(verdict.evidence))
        self.evidence.setVisible(bool(verdict.evidence))
        self.advice.say(
            shortened(f"→ {verdict.advice[0]}", _MAX_SENTENCE_CHARACTERS)
            if verdict.advice
            else None
        )
        self.details.setText(f"Details (+{len(others)})" if others else "Details")
        self.details.setVisible(bool(others or verdict.evidence or verdict.advice))

    def _show_details(self) -> None:
        dialog = Dialog(self.window(), "Findings")
        findings = column(*map(_finding, self._findings), STRETCH, spacing=8)
        page = scrolling(lay_out(QWidget(), findings))
        text = "\n\n".join(map(as_text, self._findings))
        copy = CopyButton("Copy all", lambda: text)
        buttons = row(copy, STRETCH, default_button("Close", dialog.accept))
        dialog.arrange(
            column(page, buttons, spacing=12), 700, min(560, 130 + 150 * findings.count() - 150)
        )
        dialog.open()


def _finding(verdict: Verdict) -> Card:
    lines = [
        Label(verdict.sentence, "strong", wrap=True),
        *(Label(text, "muted", wrap=True) for text in verdict.evidence),
        *(Label(f"→ {text}", wrap=True) for text in verdict.advice),
    ]
    for line in lines:
        line.make_selectable()
    symbol, words = IconLabel(tone_icon(_TONES[verdict.severity])), column(*lines, spacing=5)
    content = row(symbol, words, spacing=11, grow=words)
    content.setAlignment(symbol, Qt.AlignmentFlag.AlignTop)
    card = Card()
    lay_out(card, content, (12, 12, 12, 12))
    return card
