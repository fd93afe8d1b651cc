"""The supported operating systems, and all that differs between them."""

import platform
import re
from collections.abc import Callable
from typing import NamedTuple

from . import apt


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


_APT = (apt.ensure, apt.upgradable, apt.upgrade)
# By the ID in /etc/os-release, which is also how Hetzner names its images.
SYSTEMS = {
    "debian": System((12,), *_APT, "ssh.service", "the distribution's own kernel"),
    "ubuntu": System((22, 4), *_APT, "ssh.service", "linux-modules-extra-$(uname -r)"),
}
SUPPORTED = "Debian 12+ or Ubuntu 22.04+"


def this_system() -> System:
    """A VM's keys are read before preflight has refused an unknown system."""
    return SYSTEMS.get(platform.freedesktop_os_release().get("ID", ""), SYSTEMS["debian"])


def is_supported(name: str, version: str) -> bool:
    """Debian's testing and unstable name no version."""
    numbers = tuple(map(int, re.findall(r"\d{1,9}", version)))
    return name in SYSTEMS and (not numbers or numbers >= SYSTEMS[name].oldest)
