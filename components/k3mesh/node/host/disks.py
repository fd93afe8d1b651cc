"""Full file systems, among those that k3s and k3mesh write to."""

import os
from pathlib import Path

_PLACES = (
    *("/etc", "/usr/local", "/var/lib/k3mesh", "/var/lib/kubelet"),
    *("/var/lib/rancher/k3s/agent/containerd", "/var/lib/rancher/k3s/server/db/etcd"),
)
# etcd sets 64 MB aside for each new file of its log.
_LEAST_BYTES = 100 * 10**6
_LEAST_INODES = 100
FIX = "Free some space, as with journalctl --vacuum-size=100M and k3s crictl rmi --prune, or enlarge the disk."


def full() -> dict[str, str]:
    """What is left, by mount point."""
    found = {}
    for place in (Path(place).resolve() for place in _PLACES):
        mount = next(folder for folder in (place, *place.parents) if os.path.ismount(folder))
        usage = os.statvfs(mount)
        # Root may use the reserved blocks too, and some file systems count no inodes.
        if (free := usage.f_bfree * usage.f_frsize) < _LEAST_BYTES:
            found[str(mount)] = f"{free // 10**6} MB"
        elif usage.f_files and usage.f_ffree < _LEAST_INODES:
            found[str(mount)] = f"{usage.f_ffree} inodes"
    return found


def complaints() -> list[str]:
    return [f"its disk at {mount} is full, with {left} left. {FIX}" for mount, left in full().items()]
