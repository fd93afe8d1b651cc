"""Package upgrades, and whether the host still runs what they replaced."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from ..system import exclusive, read
from .systems import this_system

_ROOT = Path("/")
_REPLACED = re.compile(r" (/(?:usr/)?(?:s?bin|lib\w*)/\S+) \(deleted\)$", re.M)


class Updates(TypedDict):
    packages: list[str]
    reboot: str | None
    """Why it needs one."""


def pending() -> Updates:
    """Fetches the package lists, which `upgrade` then goes by."""
    with exclusive():
        return {"packages": this_system().upgradable(), "reboot": reboot_reason()}


def upgrade() -> Updates:
    with exclusive():
        return {"packages": this_system().upgrade(), "reboot": reboot_reason()}


def reboot_reason() -> str | None:
    """Debian's packages seldom ask for one, and k3mesh keeps needrestart from restarting its services."""
    if (_ROOT / "run/reboot-required").exists():
        return "a package asks for it"
    booted = int((_ROOT / "proc/stat").read_text().partition("btime ")[2].split()[0])
    for kernel in (kernel for kernel in _ROOT.glob("boot/vmlinuz-*") if kernel.lstat().st_ctime > booted):
        return f"{kernel.name} is new"
    for process in _ROOT.glob("proc/[0-9]*"):
        with suppress(OSError):
            unit = re.search(r":/system\.slice/(?:.*/)?([^/]+\.service)$", read(process / "cgroup") or "", re.M)
            if unit and (file := _REPLACED.search(read(process / "maps") or "")):
                return f"{unit[1]} runs an old {file[1]}"
    return None
