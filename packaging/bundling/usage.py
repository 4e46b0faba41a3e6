"""What a user does with an installed bundle, checked the same way on Windows and Linux."""

import itertools
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath

from bundling import release
from bundling.screen import Screen, wait_for
from toolbox.commands import SetupError, say

WINDOW_TITLE = "Loadscope$"
SCREENSHOTS = release.BUILD / "screenshots"

# A bare desktop has one colour. Smoothed text and graphs have hundreds.
_COLOURS_OF_A_DRAWN_WINDOW = 200


def expect(holds: object, claim: str) -> None:
    if not holds:
        raise SetupError(f"Not true: {claim}")
    say(f"ok: {claim}")


def check_download(file: Path) -> None:
    matches = release.checksum_file(file).read_text() == release.checksum_line(file)
    expect(matches, f"{file.name} matches its checksum")


@dataclass(frozen=True)
class User:
    loadscope: Callable[..., str]
    """Runs the bundle's command line, which must succeed, and returns what it printed."""
    local: Callable[[PurePath], Path]
    """Where one of the user's files lies on this machine."""
    documents: PurePath
    data: PurePath
    screen: Screen

    @property
    def model(self) -> PurePath:
        return self.documents / "modèle d'essai.gguf"

    @property
    def saved_run(self) -> PurePath:
        return self.documents / "première charge.loadscope"

    def load_the_sample(self) -> None:
        version = self.loadscope("--version").strip()
        expect(version == f"Loadscope {release.VERSION}", f"it calls itself {version}")
        devices = json.loads(self.loadscope("devices", "--json"))["devices"]
        expect("llvmpipe" in str(devices), "it finds the system's Vulkan driver")
        self.local(self.documents).mkdir(parents=True, exist_ok=True)
        summary = json.loads(self.loadscope("load", "--json", "--output", self.saved_run))
        expect(summary["status"] == "ok", "with no model at hand, it loads a sample")
        (sample,) = self.local(self.data).glob("*.gguf")
        os.link(sample, self.local(self.model))

    def load_in_every_mode(self) -> None:
        vidmem = ("--host-visible-vidmem", "--no-host-visible-vidmem")
        for mode, memory in itertools.product(("mmap", "none", "dio"), vidmem):
            self._load_and_verify(mode, memory)
        self._load_and_verify("none", "--loader", "llama.cpp", "--cold")

    def _load_and_verify(self, mode: str, *options: str) -> None:
        words = ["--verify", "--load-mode", mode, *options]
        summary = json.loads(self.loadscope("load", self.model, "--json", *words))
        outcome = (summary["status"], summary["verified"], summary["load_mode"])
        on_device = any(buffer["name"] == "Vulkan0" for buffer in summary["buffers"])
        expect(outcome == ("ok", True, mode) and on_device, f"load {' '.join(words)}: {outcome}")

    def write_bug_report(self) -> None:
        folder = self.documents / "bug report"
        self.loadscope("report", self.saved_run, "--output", folder)
        text = self.local(folder / "report.md").read_text(encoding="utf-8")
        picture = self.local(folder / "report.png").read_bytes()
        expect("llvmpipe" in text and picture.startswith(b"\x89PNG"), "it writes a bug report")

    def press_load(self, window: str, picture: Path) -> None:
        """Load the model that this window was opened on."""
        earlier = set(self.history())

        def started() -> set[Path]:
            # The key does nothing while the window is still reading the model and the devices.
            self.screen.press(window, "ctrl+l")
            return set(self.history()) - earlier

        def outcome() -> dict[str, object] | None:
            windows.update(self.screen.windows("."))
            ends = [line for line in run.read_bytes().split(b"\n")[:-1] if b'"outcome"' in line]
            return json.loads(ends[0]) if ends else None

        windows: set[str] = set()
        run = min(wait_for("the window to start a load", started))
        ended = wait_for("the load to end", outcome)
        self.photograph(picture)
        expect(ended["status"] == "ok", "Load in the window loads the model")
        expect(windows == {window}, "no other window, such as a console, appears meanwhile")

    def photograph(self, picture: Path) -> None:
        """Once the screen has stopped changing."""
        last = b""

        def is_settled() -> bool:
            nonlocal last
            colours = self.screen.photograph(picture)
            previous, last = last, picture.read_bytes()
            return colours > _COLOURS_OF_A_DRAWN_WINDOW and previous == last

        wait_for("a drawn window", is_settled)
        say(f"Look at {picture}")

    def quit(self, window: str) -> None:
        self.screen.close(window, "ctrl+q")

    def history(self) -> list[Path]:
        return sorted(self.local(self.data / "runs").glob("*.loadscope"))
