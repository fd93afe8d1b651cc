"""A systemd unit with its files, as the node program converges it."""

from collections.abc import Mapping
from typing import Literal

from k3mesh.plan.mesh import INTERFACE
from k3mesh.plan.record import Record

HEADER = "# Written by k3mesh. Change the stack file instead: edits here are overwritten.\n"
TUNNEL_UNIT = f"wg-quick@{INTERFACE}.service"
FIREWALL_UNIT = "k3mesh-firewall.service"
PROGRAM_FOLDER = "/usr/local/lib/k3mesh"


class File(Record):
    path: str
    content: str
    mode: int = 0o644
    effect: Literal["restart", "reload", "none"] = "restart"
    """What a change to this file does to its service."""
    check: tuple[str, ...] = ()
    """A command that must accept the new file before it is installed; its path is appended."""


class Service(Record):
    unit: str
    files: tuple[File, ...]
    always_reload: bool = False
    """For state that lives in the kernel, where drift leaves the files untouched."""


def unit_file(unit: str, text: str) -> File:
    return File(path=f"/etc/systemd/system/{unit}", content=HEADER + text)


def program_files(sources: Mapping[str, str], *modules: str) -> list[File]:
    """Modules of the node program that stay on the host to run as a daemon."""
    return [File(path=f"{PROGRAM_FOLDER}/node/{module}.py", content=sources[module]) for module in modules]


def daemon_command(module: str) -> str:
    return f"Environment=PYTHONPATH={PROGRAM_FOLDER}\nExecStart=/usr/bin/env python3 -B -u -m node.{module}"
