"""Install and upgrade Debian packages, waiting out whoever holds apt's locks."""

import fcntl
import os
import re
import time

from ..system import HostError, run, tail

LOCK_SECONDS = 600
_LOCKS = (
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
)
_ATTEMPTS = 3
# These start a service with a stock config; k3mesh runs them under its own units.
_SELF_STARTING = ("haproxy", "keepalived")
# It removes nothing, and takes the new package that a new kernel is.
_UPGRADE = ("apt-get", "upgrade", "--with-new-pkgs")
_UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "UCF_FORCE_CONFFOLD": "1"}
_KEEP_EDITS = ("-oDpkg::Options::=--force-confdef", "-oDpkg::Options::=--force-confold")


def ensure(packages: list[str]) -> list[str]:
    """Returns those that had to be installed."""
    packages = [package.lower() for package in packages]
    listed = run("dpkg-query", "-W", "-f", "${Package} ${db:Status-Status}\n", *packages, check=False).stdout
    missing = [package for package in packages if f"{package} installed" not in listed.splitlines()]
    if missing:
        os.environ.update(_UNATTENDED)
        # One broken third-party source fails the update, though ours may install well.
        _when_unlocked("apt-get", "update", required=False)
        _when_unlocked("dpkg", "--configure", "--pending", required=False)
        _when_unlocked("apt-get", "install", "-y", "--no-install-recommends", "--no-remove", *missing, required=True)
        if started := [package for package in missing if package in _SELF_STARTING]:
            run("systemctl", "disable", "--now", *started)
    return missing


def upgradable() -> list[str]:
    # A source that cannot be read is otherwise only a warning, and the host would pass for up to date.
    _when_unlocked("apt-get", "update", "--error-on=any", required=True)
    return _simulated()


def upgrade() -> list[str]:
    os.environ.update(_UNATTENDED)
    _when_unlocked("dpkg", "--configure", "--pending", "--force-confdef", "--force-confold", required=True)
    packages = _simulated()
    _when_unlocked(*_UPGRADE, "-y", *_KEEP_EDITS, required=True, seconds=3600)
    return packages


def _simulated() -> list[str]:
    """With those that an interrupted upgrade has left to configure."""
    return sorted(set(re.findall(r"^(?:Inst|Conf) (\S+)", run(*_UPGRADE, "--simulate").stdout, re.M)))


def _held_lock() -> str | None:
    for path in filter(os.path.exists, _LOCKS):
        with open(path, "a") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return path
    return None


def _when_unlocked(*argv: str, required: bool, seconds: float = 600) -> None:
    deadline = time.monotonic() + LOCK_SECONDS
    for _ in range(_ATTEMPTS):
        while held := _held_lock():
            if time.monotonic() > deadline:
                raise HostError(f"another package manager has held {held} for {LOCK_SECONDS} s. Let it finish.")
            time.sleep(0.5)
        done = run(*argv, check=False, seconds=seconds)
        if done.returncode == 0:
            return
    if required:
        raise HostError(f"`{' '.join(argv)}` failed. Check its apt sources and network:\n{tail(done.stderr)}")
