"""What the lab needs of the machine itself: Linux, root and a few of its distribution's packages."""

import os
import shutil
import sys

from tests.lab.shell import SYSTEM_PATH, LabError, call, locked, say
from tests.lab.toolchain.cache import CACHE

PACKAGE_OF = {
    "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring",
    "clang-19": "clang-19",
    "curl": "curl",
    "ip": "iproute2",
    "mkfs.ext4": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "nft": "nftables",
    "nsenter": "util-linux",
    "qemu-aarch64-static": "qemu-user-static",
    "qemu-system-aarch64": "qemu-system-arm",
    "qemu-system-x86_64": "qemu-system-x86",
    "ssh": "openssh-client",
    "systemd-nspawn": "systemd-container",
    "vde_switch": "vde-switch",
    "wirefilter": "vde-wirefilter",
    "zstd": "zstd",
}


def why_no_lab():
    """Say why this machine cannot run the lab, or return None."""
    if sys.platform != "linux":
        return "the lab needs Linux"
    if os.geteuid() != 0:
        return "the lab needs root"
    return None


def require(*wanted):
    """Install the packages of those programs or files that are missing."""
    if not _missing(wanted):
        return
    CACHE.mkdir(parents=True, exist_ok=True)
    with locked(CACHE / "apt.lock"):
        packages = _missing(wanted)
        if not packages:
            return
        advice = f"install these packages and try again: {' '.join(packages)}"
        if not shutil.which("apt-get"):
            raise LabError(advice)
        say(f"installing {' '.join(packages)}")
        apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
        # One broken third-party source fails the update, though the distribution's own lists arrived.
        call(*apt, "update", check=False)
        result = call(*apt, "install", "--no-install-recommends", *packages, check=False)
        if result.returncode:
            raise LabError(f"apt-get failed; {advice}\n{result.stderr}")


def _missing(wanted):
    def present(name):
        return os.path.exists(name) if name.startswith("/") else shutil.which(name, path=SYSTEM_PATH)

    return sorted({PACKAGE_OF[name] for name in wanted if not present(name)})
