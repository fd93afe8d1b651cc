"""The supported operating systems, and all that differs between them."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict

from ..system import os_release, selinux_is_enabled
from . import apt, dnf, rhel, selinux


class Needs(TypedDict):
    """What a host's role asks of its system."""

    packages: Sequence[str]
    modules: Sequence[str]
    inner_links: Sequence[str]
    """Name patterns. A host that has any runs pods."""


class System(NamedTuple):
    oldest: tuple[int, ...]
    install: Callable[[list[str]], list[str]]
    """Returns the packages that were missing."""
    upgradable: Callable[[], list[str]]
    upgrade: Callable[[], list[str]]
    """Returns the packages that it upgraded."""
    sshd_unit: str
    further_modules: str
    """What to install when a kernel module is missing."""
    offers_wireguard_go: bool = True
    offers_modules: Callable[[], bool] = lambda: False
    """Whether `adapt` has a package of kernel modules still to try."""
    has_cloud_setup: Callable[[], bool] = lambda: False
    has_selinux: Callable[[], bool] = lambda: False
    adapt: Callable[[Needs], list[str]] = lambda _: []
    """What the system needs beside the role's packages. Returns the packages that it installed."""
    undo: tuple[Callable[[], None], ...] = ()


_APT = (apt.ensure, apt.upgradable, apt.upgrade)
_RHEL = System(
    (9,),
    *(dnf.ensure, dnf.upgradable, dnf.upgrade),
    "sshd.service",
    "kernel-modules-extra-$(uname -r)",
    offers_wireguard_go=False,
    offers_modules=rhel.lacks_extra_modules,
    has_cloud_setup=rhel.has_cloud_setup,
    has_selinux=selinux_is_enabled,
    adapt=lambda needs: rhel.adapt(**needs),
    undo=(rhel.restore_network_manager, selinux.undo),
)
# By the ID in /etc/os-release.
SYSTEMS = {
    "debian": System((12,), *_APT, "ssh.service", "the distribution's own kernel"),
    "ubuntu": System((22, 4), *_APT, "ssh.service", "linux-modules-extra-$(uname -r)"),
    **dict.fromkeys(("almalinux", "centos", "rhel", "rocky"), _RHEL),
}
SUPPORTED = "Debian 12+, Ubuntu 22.04+, or Rocky, Alma or RHEL 9+"


def this_system() -> System:
    """A VM's keys are read before preflight has refused an unknown system."""
    return SYSTEMS.get(os_release().get("ID", ""), SYSTEMS["debian"])


def is_supported(name: str, version: str) -> bool:
    """Debian's testing and unstable name no version."""
    numbers = tuple(map(int, re.findall(r"\d{1,9}", version)))
    return name in SYSTEMS and (not numbers or numbers >= SYSTEMS[name].oldest)
