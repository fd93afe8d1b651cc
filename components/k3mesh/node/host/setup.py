"""The user's packages, files, scripts and sysctls. What a file or a sysctl replaces is kept, and comes back."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import TypedDict

from ..system import STATE, HostError, exclusive, load, read, run, store, write
from . import script
from .systems import this_system

SCRIPT_SECONDS = 1800
UNFINISHED = "unfinished"
READ_BY_K3S = "/etc/rancher/k3s/k3mesh-setup.digests"
_SYSCTLS = Path("/proc/sys")
# k3s and the tunnel set these once, when they start, and would not notice the earlier value.
_SET_AT_START = re.compile(
    r"net\.ipv4\.ip_forward|net\.ipv[46]\.conf\.[^.]+\.(forwarding|route_localnet)|net\.bridge\.bridge-nf-call-.*"
    r"|net\.netfilter\.nf_conntrack_max|kernel\.(keys\.root_max.*|panic(_on_oops)?)|vm\.(overcommit_memory|panic_on_oom)"
)


class Setup(TypedDict):
    packages: list[str]
    files: dict[str, tuple[str, int]]
    """The content and the mode, by path."""
    digests: dict[str, str]
    """By path, as in READ_BY_K3S."""
    scripts: list[str]
    sysctl: dict[str, str]
    revision: str
    """Empty if there is nothing."""


def revision() -> str:
    """Of the last one that was applied whole."""
    return str(load("setup").get("revision", ""))


def paths() -> list[str]:
    return list(load("setup").get("paths", []))


def apply(setup: Setup) -> None:
    with exclusive():
        store("setup", revision=UNFINISHED)
        if setup["packages"]:
            this_system().install(setup["packages"])
        # k3s would meet a mistake in these at a restart of its own, on all nodes at once.
        in_use = json.loads((read(READ_BY_K3S) or "{}").splitlines()[-1])
        held = [path for path, digest in in_use.items() if setup["digests"].get(path) != digest]
        store("setup", held={path: setup["files"].get(path) for path in held})
        _set_files(setup["files"], held)
        for text in setup["scripts"]:
            script.run(text, "", SCRIPT_SECONDS)
        # Last, since a script may load the module that has a key.
        replaced = load("setup").get("sysctls", {})
        left = [key for key in replaced if key not in setup["sysctl"] and _SET_AT_START.fullmatch(key)]
        store("setup", sysctls={key: value for key, value in replaced.items() if key not in left})
        _set_sysctls(setup["sysctl"])
        store("setup", revision=setup["revision"])


def write_held_locked() -> None:
    """The changes that waited for this node's turn to restart k3s."""
    if held := load("setup").get("held"):
        _set_files({path: file for path, file in held.items() if file}, [path for path in paths() if path not in held])
        store("setup", held={})


def undo_locked() -> None:
    _set_files({}, [])
    _set_sysctls({})


def _original(path: str) -> Path:
    return STATE / "replaced" / hashlib.sha256(path.encode()).hexdigest()


def _copy(source: str | Path, target: str | Path) -> None:
    """With its owner and mode, and a link as a link."""
    run("cp", "--archive", "--remove-destination", "--no-target-directory", "--", str(source), str(target))


def _set_files(files: dict[str, tuple[str, int]], untouched: list[str]) -> None:
    """Each step is recorded so that a run which is cut short loses no original."""
    for path in (path for path in paths() if path not in files and path not in untouched):
        if os.path.lexists(_original(path)):
            _copy(_original(path), path)
        else:
            Path(path).unlink(missing_ok=True)
        store("setup", paths=[other for other in paths() if other != path])
    for path, (content, mode) in files.items():
        if path in untouched:
            continue
        if os.path.isdir(path):
            raise HostError(f"{path} is a folder there. Correct it under setup.files.")
        if path not in paths():
            _original(path).parent.mkdir(mode=0o700, exist_ok=True)
            _original(path).unlink(missing_ok=True)
            if os.path.lexists(path):
                _copy(path, _original(path))
            store("setup", paths=[*paths(), path])
        write(path, content, mode)
        # The umask may have taken bits off.
        os.chmod(path, mode)


def _set_sysctls(wanted: dict[str, str]) -> None:
    replaced: dict[str, str] = load("setup").get("sysctls", {})
    for key, value in (replaced | wanted).items():
        # In a key, a slash stands for a dot in a link's name.
        file = _SYSCTLS / key.translate(str.maketrans("./", "/."))
        if not file.exists() and key not in wanted:
            continue
        try:
            now = file.read_text().strip()
            store("setup", sysctls={key: now} | load("setup").get("sysctls", {}))
            if now.split() != value.split():
                file.write_text(f"{value}\n")
        except OSError as error:
            raise HostError(f"the sysctl {key} cannot be {value}: {error.strerror}. Correct it under setup.") from None
    store("setup", sysctls={key: value for key, value in load("setup").get("sysctls", {}).items() if key in wanted})
