"""Install Debian packages, waiting out whoever holds apt's locks."""

import fcntl
import os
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


def ensure(packages: list[str]) -> list[str]:
    """Returns those that had to be installed."""
    listed = run("dpkg-query", "-W", "-f", "${Package} ${db:Status-Status}\n", *packages, check=False).stdout
    missing = [package for package in packages if f"{package} installed" not in listed.splitlines()]
    if missing:
        os.environ.update(DEBIAN_FRONTEND="noninteractive", NEEDRESTART_SUSPEND="1")
        # One broken third-party source fails the update, though ours may install well.
        _when_unlocked("apt-get", "update", required=False)
        _when_unlocked("dpkg", "--configure", "--pending", required=False)
        _when_unlocked("apt-get", "install", "-y", "--no-install-recommends", "--no-remove", *missing, required=True)
        if started := [package for package in missing if package in _SELF_STARTING]:
            run("systemctl", "disable", "--now", *started)
    return missing


def _held_lock() -> str | None:
    for path in filter(os.path.exists, _LOCKS):
        with open(path, "a") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return path
    return None


def _when_unlocked(*argv: str, required: bool) -> None:
    deadline = time.monotonic() + LOCK_SECONDS
    for _ in range(_ATTEMPTS):
        while held := _held_lock():
            if time.monotonic() > deadline:
                raise HostError(f"another package manager has held {held} for {LOCK_SECONDS} s. Let it finish.")
            time.sleep(0.5)
        done = run(*argv, check=False, seconds=600)
        if done.returncode == 0:
            return
    if required:
        raise HostError(f"`{' '.join(argv)}` failed. Check its apt sources and network:\n{tail(done.stderr)}")
