"""Load a model, record the run and summarise it."""

import argparse
from pathlib import Path

from loadscope._capture.writer import check_output
from loadscope._cli.live import exit_code, follow
from loadscope._cli.output import ExitCode, print_status
from loadscope._cli.placement import devices_for
from loadscope._cli.settings import add_settings_arguments, settings_from
from loadscope._cli.show import print_summary
from loadscope._model.reader import read_model
from loadscope._model.sample import sample_path, write_sample
from loadscope._session.load import LoadSession
from loadscope._session.planning import plan_here


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        nargs="?",
        type=Path,
        metavar="MODEL",
        help="a GGUF file; without one, a generated sample of random weights",
    )
    parser.add_argument(
        "--output", type=Path, metavar="RUN", help="save the run here instead of in the history"
    )
    add_settings_arguments(parser)


def run(arguments: argparse.Namespace) -> ExitCode:
    settings = settings_from(arguments)
    model = read_model(arguments.model or _sample())
    if arguments.output:
        check_output(arguments.output)
    plan = plan_here(model, devices_for(settings.placement), settings.placement)
    session = LoadSession(model, plan, settings, arguments.output)
    finished = follow(session)
    print_summary(finished, session.path, arguments.json)
    return exit_code(finished)


def _sample() -> Path:
    path = sample_path()
    if not path.exists():
        print_status(f"Writing a sample model of random weights to {path}")
        write_sample(path)
    return path
