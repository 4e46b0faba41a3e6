"""Summarise a saved run: its figures, its verdict and what to try."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from loadscope._analysis.summary import Summary, summarise, time_parts
from loadscope._analysis.verdict import Verdict
from loadscope._base.units import format_bytes, format_rate, format_seconds
from loadscope._capture.reader import read_run
from loadscope._capture.run import Run
from loadscope._cli.output import ExitCode, print_facts, print_json, print_line, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run file, or a report's zip")


def run(arguments: argparse.Namespace) -> ExitCode:
    print_summary(read_run(arguments.run), arguments.run, arguments.json)
    return ExitCode.DONE


def print_summary(run: Run, path: Path, as_json: bool) -> None:
    summary = summarise(run)
    saved = path.is_file()
    if as_json:
        print_json(summary.as_json() | {"run": str(path) if saved else None})
        return
    print_line(summary.title)
    print_line(" | ".join(summary.chips))
    print_line()
    print_facts([*_figures(summary), *([("Run", str(path))] if saved else [])])
    if summary.buffers:
        print_line()
        sizes = [(buffer.name, format_bytes(buffer.size_bytes)) for buffer in summary.buffers]
        print_table(("Buffer", "Size"), sizes, right=("Size",))
    print_verdict(summary.verdict)
    for finding in summary.other_findings:
        print_verdict(finding, heading="Also")
    _print_notes(summary)


def print_verdict(verdict: Verdict, heading: str = "Verdict") -> None:
    print_line()
    print_line(f"{heading}: {verdict.sentence}")
    for line in verdict.evidence:
        print_line(f"  - {line}")
    for line in verdict.advice:
        print_line(f"  > {line}")


def _figures(summary: Summary) -> Iterator[tuple[str, str]]:
    yield "Status", summary.status.value
    yield "Time", format_seconds(summary.seconds)
    if split := summary.time_split:
        for words, seconds in time_parts(split).items():
            yield f"  {words}", format_seconds(seconds)
    yield "Loaded", format_bytes(summary.bytes_loaded)
    yield "Rate", format_rate(summary.bytes_per_s)
    for ceiling in summary.ceilings:
        rate = f"{format_rate(ceiling.bytes_per_s)} ({ceiling.method})"
        yield f"{ceiling.device or 'Drive'} ceiling", rate
    yield "Peak RAM", format_bytes(summary.peak_rss_bytes)
    yield "Peak VRAM", format_bytes(summary.peak_vram_bytes)
    if summary.verified is not None:
        yield "Verified", "every byte matches the file" if summary.verified else "no: bytes differ"


def _print_notes(summary: Summary) -> None:
    findings = (summary.verdict, *summary.other_findings)
    said = {line for each in findings for line in (each.sentence, *each.evidence)}
    notes = [note for note in summary.notes if note.text not in said]
    if notes:
        print_line()
    for note in notes:
        print_line(f"{'Warning' if note.warning else 'Note'}: {note.text}")
