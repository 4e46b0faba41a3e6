"""Finds the real llama.cpp that the test set-up installs."""

import os
import sys
from pathlib import Path

import pytest

PREFIX_VARIABLE = "LOADSCOPE_TEST_LLAMA"


def prefix():
    default = Path(__file__).parents[2] / ".tools" / "llama"
    return Path(os.environ.get(PREFIX_VARIABLE, default))


def bin_folder():
    if os.environ.get(PREFIX_VARIABLE) == "none":
        pytest.skip("llama.cpp needs micromamba or conda to install")
    folder = prefix() / "bin"
    if not folder.is_dir():
        if sys.platform == "win32":
            pytest.skip("the llama.cpp oracle is installed on Linux only")
        pytest.fail(f"llama.cpp is not in {prefix()}: use the README's test command to install it")
    return folder
