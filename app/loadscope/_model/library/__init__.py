"""The models on this machine, wherever other programs keep them."""

from loadscope._model.library.entry import Library, LibraryEntry, Source
from loadscope._model.library.finder import find_models

__all__ = ["Library", "LibraryEntry", "Source", "find_models"]
