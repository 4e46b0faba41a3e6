"""How the model is loaded: the loader, and the four toggles that matter most."""

from PySide6.QtWidgets import QGridLayout, QMenu

from loadscope._gui.actions import Actions
from loadscope._gui.controllers.bench import Bench
from loadscope._gui.sidebar.advanced import Advanced
from loadscope._gui.sidebar.relevance import why_vidmem_is_idle
from loadscope._gui.sidebar.section import Section
from loadscope._gui.widgets.buttons import icon_button
from loadscope._gui.widgets.fields import Segments, Switch
from loadscope._gui.widgets.labels import Remark
from loadscope._gui.widgets.layouts import column
from loadscope._plan.options import Loader, LoadMode

_LOADERS = {
    Loader.TUNED: ("Tuned", "Loads as fast as the hardware allows: what this machine can do."),
    Loader.LLAMA_CPP: (
        "Like llama.cpp",
        "Follows llama.cpp's schedule, to show what the toggles do to your own loads.",
    ),
}


class LoadingPanel(Section):
    def __init__(self, bench: Bench, actions: Actions) -> None:
        super().__init__()
        self._setup = setup = bench.setup
        self._hardware = bench.hardware
        self.loader = Segments(_LOADERS, lambda loader: setup.change(loader=loader))
        self.mmap = Switch(
            "mmap",
            self._set_mode,
            "Map the file into memory instead of reading it. Its pages count as this process's "
            "RAM, but the system can take them back. Off is llama.cpp's --no-mmap.",
        )
        self.direct_io = Switch(
            "Direct I/O",
            self._set_mode,
            "Read straight from the drive, past the system's file cache. Often faster for a first "
            "load, and slower for a file that is already cached. llama.cpp's --direct-io.",
        )
        self.vidmem = Switch(
            "Host-visible VRAM",
            lambda on: setup.change(host_visible_vidmem=on),
            "Put the weights in video memory that the CPU can write to. Off is llama.cpp's "
            "GGML_VK_DISABLE_HOST_VISIBLE_VIDMEM=1, which can change inference speed too.",
        )
        self.cold = Switch(
            "Cold cache",
            lambda on: setup.change(cold=on),
            "First drop this model from the system's file cache, as after a restart.",
        )
        self.remark = Remark()
        self.advanced = Advanced(setup)
        toggles = QGridLayout()
        toggles.setSpacing(7)
        for index, toggle in enumerate((self.mmap, self.direct_io, self.vidmem, self.cold)):
            toggles.addWidget(toggle, *divmod(index, 2))
        menu = QMenu(self)
        menu.addActions([actions.from_command, actions.to_command])
        self.arrange(
            "Loading",
            column(self.loader, toggles, self.remark, self.advanced, spacing=7),
            icon_button("terminal", "Paste or copy a llama.cpp command", menu),
        )
        for signal in (setup.settings_changed, setup.plan_changed, bench.hardware.changed):
            signal.connect(self._show_settings)
        self._show_settings()

    def _set_mode(self, _: bool) -> None:
        mapped = LoadMode.MMAP if self.mmap.isChecked() else LoadMode.NONE
        mode = LoadMode.DIO if self.direct_io.isChecked() else mapped
        self._setup.change_placement(load_mode=mode)

    def _show_settings(self) -> None:
        settings, prepared = self._setup.settings, self._setup.prepared
        direct = settings.placement.load_mode is LoadMode.DIO
        self.loader.show_value(settings.loader)
        self.mmap.show_value(settings.placement.load_mode is LoadMode.MMAP)
        self.direct_io.show_value(direct)
        self.vidmem.show_value(settings.host_visible_vidmem)
        self.cold.show_value(settings.cold)
        devices = prepared.plan.devices if prepared else self._setup.ticked
        reasons = {
            self.mmap: "direct I/O takes its place" if direct else None,
            self.vidmem: why_vidmem_is_idle(devices) if self._hardware.listed else None,
        }
        for toggle, reason in reasons.items():
            toggle.setEnabled(reason is None)
        self.remark.say(
            "\n".join(f"{t.text()} has no effect: {why}." for t, why in reasons.items() if why)
        )
