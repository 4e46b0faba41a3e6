"""Where Loadscope keeps its files. Nothing here creates a folder."""

import os
from pathlib import Path

import platformdirs

DATA_FOLDER_VARIABLE = "LOADSCOPE_HOME"


def data_folder() -> Path:
    """Holds runs, settings, logs and the sample model."""
    chosen = os.environ.get(DATA_FOLDER_VARIABLE)
    return Path(chosen) if chosen else platformdirs.user_data_path("Loadscope", appauthor=False)


def runs_folder() -> Path:
    return data_folder() / "runs"


def resource(name: str) -> Path:
    """A file from `resources/`, which a wheel carries inside the package."""
    package = Path(__file__).parents[1]
    installed = package / "_resources"
    return (installed if installed.is_dir() else package.parents[1] / "resources") / name
