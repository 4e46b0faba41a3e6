"""A bug report: Markdown, a picture and the run, all three made from the redacted run."""

import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from loadscope._base.errors import InputError
from loadscope._capture.codec import encode
from loadscope._capture.reader import RUN_SUFFIX
from loadscope._capture.run import Run
from loadscope._report.files import read_earlier, refuse_to_replace, write_whole
from loadscope._report.form import comparison_form, is_untouched_form, run_form
from loadscope._report.redaction import Subject, redact, runs_of

MARKDOWN_NAME = "report.md"
PICTURE_NAME = "report.png"
ARCHIVE_NAME = f"run{RUN_SUFFIX}.zip"  # GitHub takes attachments by their ending


@dataclass(frozen=True, slots=True)
class Report:
    markdown: str
    picture: bytes  # PNG
    archive: bytes  # a zip, which `read_run` opens

    def write(self, folder: Path, source: Path | None = None) -> tuple[Path, ...]:
        """Replaces an earlier report, but never `source`, the run's own file. Raises InputError."""
        contents = {
            folder / MARKDOWN_NAME: self.markdown.encode(),
            folder / PICTURE_NAME: self.picture,
            folder / ARCHIVE_NAME: self.archive,
        }
        refuse_to_lose_work(folder, source)
        for path, content in contents.items():
            write_whole(path, content)
        return tuple(contents)


def refuse_to_lose_work(folder: Path, source: Path | None = None) -> None:
    """A report replaces only an earlier one in which nobody has written. Raises InputError."""
    earlier = read_earlier(folder / MARKDOWN_NAME)
    for name in (MARKDOWN_NAME, PICTURE_NAME, ARCHIVE_NAME):
        refuse_to_replace(folder / name, source, is_run=name == ARCHIVE_NAME and bool(earlier))
    if earlier and not is_untouched_form(earlier):
        raise InputError(
            f"{folder / MARKDOWN_NAME} holds text that Loadscope did not write.",
            "Move it away, or choose another folder.",
        )


def prepare_report(subject: Subject, render: Callable[[Subject], bytes]) -> Report:
    """Writes nothing, so that the user can see it first."""
    redacted = redact(subject)
    markdown = run_form(redacted) if isinstance(redacted, Run) else comparison_form(redacted)
    return Report(markdown, render(redacted), _archive(runs_of(redacted)))


def _archive(runs: Sequence[Run]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, run in enumerate(runs, start=1):
            name = f"row-{number}" if len(runs) > 1 else "run"
            archive.writestr(name + RUN_SUFFIX, b"".join(map(encode, run.records)))
    return content.getvalue()
