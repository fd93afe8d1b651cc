"""Take everything of a cluster off a host, except its volumes and snapshots. No step stops the others."""

import os
import re
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypedDict

from . import services
from .host import logins, owner_firewall, setup
from .host.systems import this_system
from .k3s import cni_cleanup, release
from .k3s.control import DATA, NODE_PASSWORD
from .network import floating
from .network.mesh import PRIVATE_KEY
from .system import STATE, HostError, exclusive, load, read, run, write

_UNITS = (
    "k3mesh-keepalived.service",
    "k3mesh-balancer-watch.service",
    "k3mesh-haproxy.service",
    "k3mesh-udp-proxy.service",
    "k3s.service",
    "k3s-agent.service",
    "k3mesh-tunnel-watch.service",
    "wg-quick@k3mesh.service",
    "k3mesh-firewall.service",
)
_MOUNTS = "/proc/self/mounts"
_POD_MOUNTS = ("/run/k3s", "/var/lib/kubelet", f"{DATA}/agent/containerd")
_K3S_FOLDERS = (
    *(f"{DATA}/{name}" for name in ("agent", "server", "data")),
    *("/etc/rancher/k3s", str(NODE_PASSWORD.parent), "/var/lib/kubelet", "/var/lib/cni", "/run/k3s", "/run/flannel"),
)
_OUR_FOLDERS = ("/etc/k3mesh", "/usr/local/lib/k3mesh", "/run/k3mesh", "/run/keepalived-k3mesh")


class Cleaned(TypedDict):
    cleaned: bool
    kept: str | None
    left: list[str]


def clean(expected: dict[str, str]) -> Cleaned:
    """Acts only if the host's marker says all of `expected`."""
    with exclusive():
        marker = load("marker")
        if any(marker.get(key) != value for key, value in expected.items()):
            return {"cleaned": False, "kept": None, "left": []}
        kept = DATA / time.strftime("kept-%Y%m%d-%H%M%S")
        left: list[str] = []
        steps: list[Callable[[], object]] = [partial(services.remove_locked, unit) for unit in _UNITS]
        steps += [partial(floating.release, floating.standing()), setup.undo_locked, logins.dismiss_locked]
        if marker.get("runs_k3s"):
            pod_range = marker.get("fixed", {}).get("network.podCidr")
            steps += [_kill_pods, _unmount_pods, *cni_cleanup.steps(pod_range), partial(_remove_k3s, kept)]
        steps += [_remove_ours, owner_firewall.close_locked, *this_system().undo]
        for step in steps:
            try:
                step()
            except (HostError, OSError) as error:
                left.append(str(error))
        _remove_tree(STATE)
        return {"cleaned": True, "kept": str(kept) if kept.exists() else None, "left": left}


def _kill_pods() -> None:
    """Containers and their shims outlive k3s's unit on purpose."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if re.search(r"/kubepods|/k3s(-agent)?\.service", read(process / "cgroup") or ""):
                os.kill(int(process.name), signal.SIGKILL)


def _mounts() -> list[Path]:
    """The deepest first."""
    points = (line.split()[1] for line in (read(_MOUNTS) or "").splitlines())
    plain = (re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point) for point in points)
    return sorted(map(Path, plain), reverse=True)


def _unmount_pods() -> None:
    folders = [Path(folder).resolve() for folder in _POD_MOUNTS]
    for point in _mounts():
        if any(folder in point.parents for folder in folders) or point.match("/run/netns/cni-*"):
            run("umount", "--lazy", str(point), check=False, seconds=10)


def _remove_tree(top: str | Path) -> list[Path]:
    """Returns the mounts below it. They are left whole, with the folders that lead to them."""
    if Path(top).is_symlink():
        return []
    top = Path(top).resolve()
    mounts = [point for point in _mounts() if top in point.parents]

    def remove(path: Path) -> None:
        if path in mounts:
            return
        if any(path in point.parents for point in mounts):
            for entry in list(path.iterdir()):
                remove(entry)
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    remove(top)
    return mounts


def _keep_data(kept: Path) -> None:
    precious = [DATA / "storage", DATA / "server/db/snapshots", *DATA.glob("server/db-before-*")]
    precious = [path for path in precious if path.is_dir() and any(path.iterdir())]
    # A snapshot is useless without both tokens of its time. One may be a link to the other.
    for name in ("token", "agent-token") if precious else ():
        if token := read(DATA / "server" / name):
            kept.mkdir(mode=0o700, exist_ok=True)
            write(kept / name, token)
    mounts, server = _mounts(), (DATA / "server").resolve()
    for path in precious:
        place = path.parent.resolve() / path.name
        # On a mount of its own, or inside one that is left whole, it is safe where it is.
        if not any(point == place or (point in place.parents and server in point.parents) for point in mounts):
            kept.mkdir(mode=0o700, exist_ok=True)
            # A move to another disk copies and deletes, which must not reach into a mount.
            (os.rename if any(place in point.parents for point in mounts) else shutil.move)(path, kept / path.name)


def _remove_k3s(kept: Path) -> None:
    _keep_data(kept)
    for link in release.LINKS:
        if link.is_symlink() and link.resolve() == release.BINARY:
            link.unlink()
    release.BINARY.unlink(missing_ok=True)
    if mounted := [point for folder in _K3S_FOLDERS for point in _remove_tree(folder)]:
        raise HostError(f"{', '.join(map(str, mounted))} is a mount, and was left as it is")


def _remove_ours() -> None:
    if shutil.which("nft"):
        run("nft", "delete", "table", "inet", "k3mesh", check=False)
    PRIVATE_KEY.unlink(missing_ok=True)
    for folder in _OUR_FOLDERS:
        _remove_tree(folder)
    run("systemctl", "daemon-reload")
