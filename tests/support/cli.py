"""Runs the real command line in a process of its own."""

import json
import subprocess
import sys

COMMAND = [sys.executable, "-m", "loadscope"]


def loadscope(*arguments, expect=0, timeout=100, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def loadscope_json(command, *arguments, **options):
    return json.loads(loadscope(command, "--json", *arguments, **options).stdout)
