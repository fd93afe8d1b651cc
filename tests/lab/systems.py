"""What a host can run, and which host of a stack runs what."""

import os
import platform
from dataclasses import dataclass

from tests.lab.shell import LabError

NATIVE = "arm64" if platform.machine() == "aarch64" else "amd64"


@dataclass(frozen=True)
class System:
    """A container shares this machine's kernel. A guest boots its own, in qemu."""

    suite: str
    guest: bool = False
    architecture: str = NATIVE


SYSTEMS = {
    "debian-12": System("bookworm"),
    "debian-13": System("trixie"),
    "debian-13-guest": System("trixie", guest=True),
    "debian-13-arm64-guest": System("trixie", guest=True, architecture="arm64"),
}
CONTAINERS = [name for name, system in SYSTEMS.items() if not system.guest]
# Debian 12 with the RHEL family's tools. It is built only for the tests that ask for it.
RHEL_LIKE = "rhel-like"
SYSTEMS[RHEL_LIKE] = System("bookworm")
DEFAULT = "debian-12"
# For the files in stacks/: the hosts that do not run the default.
OF_STACK = {
    "lab": dict.fromkeys(["lb-2", "server-2", "agent-2"], "debian-13"),
    "three": {"node-2": "debian-13"},
    "guests": dict.fromkeys(["lb-2", "agent-1"], "debian-13-guest"),
}


def named(name):
    if name not in SYSTEMS:
        raise LabError(f"no system is named {name!r}; the lab has {', '.join(SYSTEMS)}")
    return SYSTEMS[name]


def of_stack(source):
    """A system's name for all hosts, or a mapping from some hosts' names to one."""
    return os.environ.get("K3MESH_LAB_SYSTEM") or (OF_STACK.get(source, {}) if isinstance(source, str) else {})


def of_host(choice, name):
    return choice if isinstance(choice, str) else choice.get(name, DEFAULT)
