"""Commands, files and the lock, as every verb uses them."""

import base64
import fcntl
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

STATE = Path("/var/lib/k3mesh")
LOCK = Path("/run/k3mesh.lock")
LOCK_SECONDS = 600
CHUNK = 4 * 2**20


class HostError(Exception):
    """Something that the operator can act on. The caller adds the host's name."""


def run(*argv: str, check: bool = True, stdin: str = "", seconds: float = 120) -> "subprocess.CompletedProcess[str]":
    try:
        done = subprocess.run(argv, input=stdin, capture_output=True, text=True, errors="replace", timeout=seconds)
    except subprocess.TimeoutExpired:
        raise HostError(f"`{' '.join(argv)}` did not finish in {seconds:.0f} s.") from None
    if check and done.returncode:
        raise HostError(f"`{' '.join(argv)}` failed:\n{tail(done.stderr or done.stdout)}")
    return done


def tail(text: str, lines: int = 12) -> str:
    return "\n".join(line[:400] for line in text.strip().splitlines()[-lines:])


class Request:
    """The one that is being answered."""

    verb = "a verb"
    seconds = float(LOCK_SECONDS)
    """After this long the operator takes the host for dead, so a wait must end sooner."""


@contextmanager
def exclusive() -> Iterator[None]:
    """Held by every verb that writes: one from an interrupted run may still be at work."""
    seconds = min(LOCK_SECONDS, Request.seconds * 2 / 3)
    deadline = time.monotonic() + seconds
    with os.fdopen(os.open(LOCK, os.O_CREAT | os.O_RDWR, 0o600), "r+b", buffering=0) as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    holder = lock.read().decode().strip() or "a process"
                    text = f"another k3mesh run is at work there: {holder} has held {LOCK} for {seconds:.0f} s."
                    raise HostError(f"{text} Let it end, and try again.") from None
                time.sleep(0.2)
        lock.write(f"{Request.verb} (process {os.getpid()})".ljust(80).encode())
        yield


def read(path: str | Path) -> str | None:
    try:
        return Path(path).read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return None


def write(path: str | Path, content: str, mode: int = 0o600) -> None:
    """Whole or not at all, even across a power cut, and never more open than `mode`."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.new")
    draft.unlink(missing_ok=True)
    with open(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode), "w", encoding="utf-8") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(target)
    if STATE not in target.parents:
        relabel(target)


def os_release() -> dict[str, str]:
    text = read("/etc/os-release") or read("/usr/lib/os-release") or ""
    return {key: value.strip().strip("\"'") for key, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)}


@cache
def selinux_is_enabled() -> bool:
    """Enforcing or permissive."""
    return (
        all(map(shutil.which, ("selinuxenabled", "restorecon"))) and not run("selinuxenabled", check=False).returncode
    )


def relabel(*paths: str | Path) -> None:
    """A new file gets its folder's SELinux label, and a rename keeps it. The policy may have another for its path."""
    if selinux_is_enabled():
        run("restorecon", *map(str, paths))


def load(name: str) -> dict[str, Any]:
    state: dict[str, Any] = json.loads(read(STATE / f"{name}.json") or "{}")
    return state


def store(name: str, **changes: Any) -> None:
    before = load(name)
    if before | changes != before:
        STATE.mkdir(mode=0o700, exist_ok=True)
        write(STATE / f"{name}.json", json.dumps(before | changes))


def receive(path: str, offset: int, data: str) -> None:
    """One piece of a file from the operator's machine."""
    Path(path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600), "wb") as file:
        file.truncate(offset)
        file.seek(offset)
        file.write(base64.b64decode(data))


def send(path: str, offset: int) -> str:
    with open(path, "rb") as file:
        file.seek(offset)
        return base64.b64encode(file.read(CHUNK)).decode()


def reboot() -> None:
    """In a moment, so that the answer still gets out."""
    run("systemd-run", "--on-active=1", "--timer-property=AccuracySec=100ms", "systemctl", "reboot")
