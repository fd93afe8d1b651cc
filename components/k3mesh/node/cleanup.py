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
from typing import Any

from . import pod_rules, release, services
from .k3s import DATA, NODE_PASSWORD
from .mesh import PRIVATE_KEY
from .system import STATE, HostError, exclusive, load, read, run

_UNITS = (
    "k3mesh-keepalived.service",
    "k3mesh-balancer-watch.service",
    "k3mesh-haproxy.service",
    "k3s.service",
    "k3s-agent.service",
    "k3mesh-tunnel-watch.service",
    "wg-quick@k3mesh.service",
    "k3mesh-firewall.service",
)
_POD_MOUNTS = ("/run/k3s/", "/run/netns/cni-", "/var/lib/kubelet/", f"{DATA}/agent/containerd/")
_K3S_FOLDERS = (
    *(f"{DATA}/{name}" for name in ("agent", "server", "data")),
    *("/etc/rancher/k3s", str(NODE_PASSWORD.parent), "/var/lib/kubelet", "/var/lib/cni", "/run/k3s", "/run/flannel"),
)
_OUR_FOLDERS = ("/etc/k3mesh", "/usr/local/lib/k3mesh", "/run/k3mesh")


def clean(expected: dict[str, str]) -> dict[str, Any]:
    """Acts only if the host's marker says all of `expected`."""
    with exclusive():
        marker = load("marker")
        if any(marker.get(key) != value for key, value in expected.items()):
            return {"cleaned": False, "kept": None, "left": []}
        kept = DATA / time.strftime("kept-%Y%m%d-%H%M%S")
        left: list[str] = []
        steps: list[Callable[[], object]] = [partial(services.remove_locked, unit) for unit in _UNITS]
        if marker.get("runs_k3s"):
            steps += [_kill_pods, _unmount_pods, _remove_pod_network, partial(_remove_k3s, kept)]
        steps += [_remove_ours]
        for step in steps:
            try:
                step()
            except (HostError, OSError) as error:
                left.append(str(error))
        shutil.rmtree(STATE)
        return {"cleaned": True, "kept": str(kept) if kept.exists() else None, "left": left}


def _kill_pods() -> None:
    """Containers and their shims outlive k3s's unit on purpose."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if re.search(r"/kubepods|/k3s(-agent)?\.service", read(process / "cgroup") or ""):
                os.kill(int(process.name), signal.SIGKILL)


def _mounts(*prefixes: str) -> list[str]:
    points = (line.split()[1].replace("\\040", " ") for line in (read("/proc/self/mounts") or "").splitlines())
    return sorted((point for point in points if point.startswith(prefixes)), reverse=True)


def _unmount_pods() -> None:
    for point in _mounts(*_POD_MOUNTS):
        run("umount", "--lazy", point, check=False, seconds=10)


def _remove_pod_network() -> None:
    for link in ("cni0", "flannel.1"):
        run("ip", "link", "delete", link, check=False)
    pod_rules.remove()


def _remove_k3s(kept: Path) -> None:
    precious = [DATA / "storage", DATA / "server/db/snapshots", *DATA.glob("server/db-before-*")]
    precious = [path for path in precious if path.is_dir() and any(path.iterdir()) and not path.is_mount()]
    # A snapshot is useless without the token of its time.
    for path in filter(Path.exists, [*precious, DATA / "server/token"] if precious else []):
        kept.mkdir(mode=0o700, exist_ok=True)
        path.rename(kept / path.name)
    for link in release.LINKS:
        if link.is_symlink() and link.resolve() == release.BINARY:
            link.unlink()
    release.BINARY.unlink(missing_ok=True)
    for folder in _K3S_FOLDERS:
        if mounted := _mounts(f"{folder}/"):
            raise HostError(f"{mounted[0]} is still mounted, so {folder} and k3s's other folders stay")
        shutil.rmtree(folder, ignore_errors=True)


def _remove_ours() -> None:
    if shutil.which("nft"):
        run("nft", "delete", "table", "inet", "k3mesh", check=False)
    PRIVATE_KEY.unlink(missing_ok=True)
    for folder in _OUR_FOLDERS:
        shutil.rmtree(folder, ignore_errors=True)
    run("systemctl", "daemon-reload")
