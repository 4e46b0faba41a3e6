"""The bootstrap's choices. A script stands in for the package manager, which needs root."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import bootstrap
from toolbox import conda, system
from toolbox.commands import SetupError, run

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="about Linux's package managers")

ABSENT = system.library("libloadscope-absent.so.1", "libabsent1", "absent")
PRESENT = system.library("libc.so.6", "libc6", "glibc")


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Empties PATH. Call it to add a program, and to get the file that its calls are noted in."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(os, "geteuid", lambda: 0)

    def add(name, then="exit 0"):
        calls = tmp_path / f"{name}.calls"
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$@" >> "{calls}"\n{then}\n')
        (tmp_path / name).chmod(0o755)
        return calls

    return add


@linux_only
@pytest.mark.parametrize(
    ("manager", "package"),
    [("apt-get", "libabsent1"), ("dnf", "libloadscope-absent.so.1()(64bit)"), ("pacman", "absent")],
)
def test_only_the_missing_library_is_installed(programs, manager, package):
    calls = programs(manager)
    system.provide([PRESENT, ABSENT])
    assert calls.read_text().split()[-1] == package
    assert "libc6" not in calls.read_text()


@linux_only
def test_nothing_runs_when_nothing_is_missing(programs):
    calls = programs("apt-get")
    system.provide([PRESENT])
    assert not calls.exists()


@linux_only
def test_a_failed_update_does_not_stop_the_installation(programs):
    calls = programs("apt-get", then='[ "$1" != update ]')
    system.provide([ABSENT])
    assert "libabsent1" in calls.read_text()


@linux_only
@pytest.mark.parametrize("has_sudo", [False, True])
def test_a_user_who_cannot_become_root_is_given_the_command(programs, monkeypatch, has_sudo):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    calls = programs("apt-get")
    if has_sudo:
        programs("sudo", then="exit 1")
    with pytest.raises(SetupError, match=r"(?s)absent\.so\.1.*apt-get install .* libabsent1"):
        system.provide([ABSENT])
    assert not calls.exists()


@linux_only
@pytest.mark.usefixtures("programs")
def test_an_unknown_distribution_is_told_what_is_missing():
    with pytest.raises(SetupError, match=r"lacks libloadscope-absent\.so\.1.*libabsent1"):
        system.provide([ABSENT])


@linux_only
@pytest.mark.usefixtures("programs")
def test_without_a_conda_client_the_llama_tests_are_skipped_aloud(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(bootstrap, "TOOLS", tmp_path)
    monkeypatch.delenv("LOADSCOPE_TEST_LLAMA", raising=False)
    assert bootstrap.provide_llama() == {"LOADSCOPE_TEST_LLAMA": "none"}
    assert "micromamba" in capsys.readouterr().err


@linux_only
def test_a_failed_conda_installation_leaves_no_folder(programs, tmp_path):
    prefix = tmp_path / "llama"
    programs("conda", then=f'/bin/mkdir -p "{prefix}/bin"; exit 1')
    with pytest.raises(SetupError, match="code 1"):
        conda.create(prefix, ["llama.cpp"])
    assert not prefix.exists()


def test_a_step_that_hangs_is_ended_and_named():
    with pytest.raises(SetupError, match=r"did not finish .*sleep"):
        run([sys.executable, "-c", "import time; time.sleep(100)"], limit_s=0.1)


@pytest.mark.skipif(sys.flags.isolated, reason="a bundled Python hides a script's own folder")
def test_an_unknown_action_gets_the_usage_from_any_folder(tmp_path):
    script = Path(bootstrap.__file__)
    done = subprocess.run(
        [sys.executable, "-S", script, "start"], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 2
    assert "bootstrap.py run" in done.stdout
