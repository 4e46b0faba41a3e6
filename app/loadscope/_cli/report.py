"""Write a bug report from a run: Markdown, a picture and the run, with private details removed."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from loadscope._capture.reader import read_run
from loadscope._cli.output import ExitCode, print_json, print_line
from loadscope._gui.poster.render import render_run
from loadscope._report.bundle import prepare_report
from loadscope._report.table import export_csv
from loadscope._report.trace import export_trace

_CSV_NAME = "samples.csv"
_TRACE_NAME = "trace.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run file, or a report's zip")
    parser.add_argument("--output", type=Path, metavar="DIR", required=True, help="where to write")
    parser.add_argument("--csv", action="store_true", help=f"also write {_CSV_NAME}")
    parser.add_argument("--trace", action="store_true", help=f"also write Perfetto's {_TRACE_NAME}")


def run(arguments: argparse.Namespace) -> ExitCode:
    recorded, folder = read_run(arguments.run), arguments.output
    paths = list(prepare_report(recorded, render_run).write(folder, source=arguments.run))
    if arguments.csv:
        paths.append(folder / _CSV_NAME)
        export_csv(recorded, paths[-1])
    if arguments.trace:
        paths.append(folder / _TRACE_NAME)
        export_trace(recorded, paths[-1])
    if arguments.json:
        print_json({"files": [str(path) for path in paths]})
    else:
        print_written(paths)
    return ExitCode.DONE


def print_written(paths: Sequence[Path]) -> None:
    for path in paths:
        print_line(f"Wrote {path}")
    print_line("Names, home paths and tokens were removed by pattern: read it before you post it.")
