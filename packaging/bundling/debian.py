"""A Debian tree to run programs in, apart from whatever this machine has installed."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bundling.cache import cached
from toolbox import system
from toolbox.commands import Command, SetupError, run, say

_SUITE = "trixie"
_DEBOOTSTRAP = system.program("debootstrap", "debootstrap", "debootstrap", "debootstrap")
_KEYRING = system.Need(
    "Debian's archive keys",
    Path("/usr/share/keyrings/debian-archive-keyring.gpg").exists,
    apt="debian-archive-keyring",
)
# The mounts exist only in a private namespace, and so vanish with the last process in it.
_PRIVATELY = ("unshare", "--mount", "--propagation=private")
# By way of /mnt, because debootstrap fails on a path with a space.
_CREATE = """
mount --bind "$1" /mnt && PATH=$PATH:/usr/sbin exec debootstrap --variant=minbase "$2" /mnt
"""
_ENTER = """
tree=$1; shift
while [ "$1" != -- ]; do
    mkdir -p "$tree$2" && mount --rbind "$1" "$tree$2" || exit
    shift 2
done
shift
PATH=$PATH:/usr/sbin exec chroot "$tree" "$@"
"""


@dataclass(frozen=True)
class Tree:
    root: Path
    shared: Mapping[str, Path]
    """This machine's folders, by the path that they have inside."""

    def command(self, command: Command, variables: Mapping[str, str], folder: str) -> Command:
        """What to run on this machine for `command` to run inside, with a clean environment."""
        shared = {**{name: Path(name) for name in ("/proc", "/dev", "/sys")}, **self.shared}
        mounts = [str(word) for inside, outside in shared.items() for word in (outside, inside)]
        variables = {"PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8", **variables}
        settings = [f"{name}={value}" for name, value in variables.items()]
        inside = ["/usr/bin/env", "--ignore-environment", f"--chdir={folder}", *settings, *command]
        return [*_PRIVATELY, "sh", "-c", _ENTER, "sh", self.root, *mounts, "--", *inside]


def tree_with(name: str, packages: Sequence[str]) -> Path:
    if sys.platform != "linux" or os.geteuid() != 0:
        raise SetupError('This test needs Linux and root: sudo env "PATH=$PATH" COMMAND')

    def install(root: Path) -> None:
        system.provide([_DEBOOTSTRAP, _KEYRING])
        say(f"Installing Debian {_SUITE} into {root}")
        run([*_PRIVATELY, "sh", "-c", _CREATE, "sh", root, _SUITE], capture=True)
        # No service starts in here, and nothing in here is worth waiting on the disk for.
        (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        (root / "usr/sbin/policy-rc.d").chmod(0o755)
        (root / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
        proxies = {name: value for name, value in os.environ.items() if name.endswith("_proxy")}
        variables = {"DEBIAN_FRONTEND": "noninteractive", **proxies}
        apt = ["apt-get", "install", "--yes", "--no-install-recommends", *packages]
        run(Tree(root, {}).command(apt, variables, "/"), capture=True)

    return cached(name, (_SUITE, packages), install)
