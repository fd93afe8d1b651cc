"""What the host's kernel and mounts allow. Nothing here writes, and no module is loaded."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from ..system import load, read, run

# A file and what is in it, for a module that is built in, where /sys/module does not show it.
_SIGNS = {
    "br_netfilter": ("/proc/sys/net/bridge/bridge-nf-call-iptables", "\n"),
    "overlay": ("/proc/filesystems", "\toverlay\n"),
    "vxlan": ("/proc/kallsyms", " vxlan_newlink"),
}
# Ubuntu from 25.10; Raspberry Pi OS from 12 and older Ubuntu; older Raspberry Pi OS.
_PI_COMMAND_LINES = ("/boot/firmware/current/cmdline.txt", "/boot/firmware/cmdline.txt", "/boot/cmdline.txt")
_KUBELET_DROP_INS = Path("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d")


def has_module(name: str) -> bool:
    loaded = Path("/sys/module", name).exists() or f"\n{name} " in f"\n{read('/proc/modules')}"
    return loaded or _may_be_loaded(name) or _shows_itself(name)


def _shows_itself(name: str) -> bool:
    with suppress(KeyError, OSError):
        path, sign = _SIGNS[name]
        return sign in Path(path).read_text()
    return False


def _may_be_loaded(name: str) -> bool:
    if not shutil.which("modprobe"):
        return False
    # Hardening guides forbid a module with `install NAME /bin/false`, which a dry run only prints.
    tried = run("modprobe", "--dry-run", "--verbose", name, check=False)
    return tried.returncode == 0 and not re.search(r"^install \S*/(true|false)\b", tried.stdout, re.MULTILINE)


def memory_cgroup() -> bool:
    unified = (read("/sys/fs/cgroup/cgroup.controllers") or "").split()
    return "memory" in unified or Path("/sys/fs/cgroup/memory/memory.limit_in_bytes").exists()


def suits_new_kubelets() -> bool:
    """It has cgroup v2, or something other than k3mesh's flags tells the kubelet to allow v1."""
    allowed = (
        re.search(r"^failCgroupV1: *false", read(path) or "", re.MULTILINE) for path in _KUBELET_DROP_INS.glob("*.conf")
    )
    return Path("/sys/fs/cgroup/cgroup.controllers").exists() or any(allowed) or _new_kubelet_ran_untold()


def _new_kubelet_ran_untold() -> bool:
    minor = int((load("k3s").get("healthy_version") or "v1.0").split(".")[1])
    return minor >= 35 and "cgroupv1" not in (read("/etc/rancher/k3s/config.yaml") or "")


def pi_command_line() -> str | None:
    """The file with the kernel's command line, on a Raspberry Pi."""
    is_pi = "Raspberry Pi" in (read("/proc/device-tree/model") or "")
    return next(filter(os.path.exists, _PI_COMMAND_LINES), None) if is_pi else None


def noexec_mount(path: str) -> str | None:
    """The mount on which `path` is or would be, if no program may run from it."""
    place = next(place for place in (Path(path).resolve(), *Path(path).resolve().parents) if place.exists())
    if not os.statvfs(place).f_flag & os.ST_NOEXEC:
        return None
    return run("findmnt", "--noheadings", "--first-only", "--output", "TARGET", "--target", str(place)).stdout.strip()


def confines_tunnel_port() -> bool:
    """Whether AppArmor keeps wg-quick from binding a port under 1024."""
    if "wg-quick (enforce)" not in (read("/sys/kernel/security/apparmor/profiles") or "").splitlines():
        return False
    return not any(
        "net_bind_service" in (read(f"/etc/apparmor.d/{name}") or "") for name in ("wg-quick", "local/wg-quick")
    )
