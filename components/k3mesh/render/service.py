"""A systemd unit with its files, as the node program converges it."""

from collections.abc import Mapping
from typing import Literal, cast

from k3mesh.node import services
from k3mesh.plan.mesh import INTERFACE
from k3mesh.plan.record import Record

HEADER = "# Written by k3mesh. Change the stack file instead: edits here are overwritten.\n"
TUNNEL_UNIT = f"wg-quick@{INTERFACE}.service"
FIREWALL_UNIT = "k3mesh-firewall.service"
PROGRAM_FOLDER = "/usr/local/lib/k3mesh"
# Python 3.9 cannot evaluate `str | None`.
_LAZY_ANNOTATIONS = "from __future__ import annotations\n"


class File(Record):
    path: str
    content: str
    mode: int = 0o644
    effect: Literal["restart", "reload", "none"] = "restart"
    """What a change to this file does to its service."""
    check: tuple[str, ...] = ()
    """A command that must accept the new file before it is installed; its path is appended."""
    noted: str = ""
    """A value in one of its comments that counts as a setting. Otherwise a changed comment has no effect."""


class Service(Record):
    unit: str
    files: tuple[File, ...]
    always_reload: bool = False
    """For state that lives in the kernel, where drift leaves the files untouched."""
    folders: tuple[str, ...] = ()
    """Those that its files' checks need, before systemd has made them."""

    def for_host(self) -> services.Service:
        return cast(services.Service, self.model_dump())


def unit_file(unit: str, text: str) -> File:
    return File(path=f"/etc/systemd/system/{unit}", content=HEADER + text)


def start_up_drop_in(unit: str, name: str, text: str) -> File:
    """For what matters only while the unit starts, so that a running one need not restart."""
    return File(path=f"/etc/systemd/system/{unit}.d/{name}.conf", content=HEADER + text, effect="none")


def needrestart_exemption(unit: str) -> File:
    """After unattended upgrades it would restart the unit on every host, with no handover and no look at the quorum."""
    path = f"/etc/needrestart/conf.d/k3mesh-{unit.removeprefix('k3mesh-').removesuffix('.service')}.conf"
    return File(path=path, content=f"{HEADER}$nrconf{{override_rc}}{{qr'^{unit}$'}} = 0;\n", effect="none")


def program_files(sources: Mapping[str, str], *modules: str) -> list[File]:
    """Modules of the node program that stay on the host to run as a daemon."""
    texts = {module: sources[module] for module in modules}
    texts = {module: text if _LAZY_ANNOTATIONS in text else _LAZY_ANNOTATIONS + text for module, text in texts.items()}
    return [File(path=f"{PROGRAM_FOLDER}/node/{module}.py", content=text) for module, text in texts.items()]


def daemon_command(module: str) -> str:
    return f"Environment=PYTHONPATH={PROGRAM_FOLDER}\nExecStart=/usr/bin/env python3 -B -u -m node.{module}"
