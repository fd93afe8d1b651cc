"""What Rocky, Alma and RHEL need beside packages: kernel modules, and a NetworkManager that keeps off our links."""

import platform
import re
import shutil
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from ..system import HostError, read, run, selinux_is_enabled, write
from . import dnf, kernel, selinux

CLOUD_SETUP = ("nm-cloud-setup.service", "nm-cloud-setup.timer")
_NETWORK_MANAGER = Path("/etc/NetworkManager/conf.d/k3mesh.conf")
# The tunnel, and keepalived's link for a virtual MAC.
_OUR_LINKS = ("k3mesh", "vrrp.*", "vrrp6.*")
_EXTRA_MODULES = "kernel-modules-extra"
# From RHEL 10 it is in that package, with the iptables modules that every pod network uses.
_FOR_PODS = "br_netfilter"


def adapt(packages: Sequence[str], modules: Sequence[str], inner_links: Sequence[str]) -> list[str]:
    """Returns the packages that it installed."""
    _leave_unmanaged([*_OUR_LINKS, *inner_links])
    if "haproxy" in packages and selinux_is_enabled():
        selinux.allow_haproxy()
    if not inner_links:
        return []
    # Preflight refuses it on existing hosts. On a Hetzner VM it knows no provider, so it has left no routes.
    if has_cloud_setup():
        run("systemctl", "disable", "--now", *CLOUD_SETUP)
    return _ensure_modules([*modules, _FOR_PODS])


def has_cloud_setup() -> bool:
    return any(run("systemctl", "is-enabled", unit, check=False).stdout.strip() == "enabled" for unit in CLOUD_SETUP)


def lacks_extra_modules() -> bool:
    return not dnf.is_installed(f"{_EXTRA_MODULES}-{platform.release()}")


def _ensure_modules(modules: Sequence[str]) -> list[str]:
    if all(map(kernel.has_module, modules)):
        return []
    # The bare name would bring a newer kernel's. One that waits for the next boot needs its own too.
    releases = dict.fromkeys([platform.release(), *_newest_kernel()])
    try:
        installed = dnf.ensure([f"{_EXTRA_MODULES}-{release}" for release in releases])
    except HostError as error:
        fix = "If its repositories no longer have that kernel, run there: dnf -y upgrade kernel && reboot"
        raise HostError(f"pods need {_EXTRA_MODULES}, but {error}\n{fix}") from None
    if missing := [name for name in dict.fromkeys(modules) if not kernel.has_module(name)]:
        raise HostError(
            f"even with {_EXTRA_MODULES}, its kernel cannot load {', '.join(missing)}, which pods need. "
            "Remove what forbids it in /etc/modprobe.d."
        )
    return installed


def _newest_kernel() -> list[str]:
    """The one that was installed last, which boots by default."""
    listed = run("rpm", "--query", "--last", "kernel-core", check=False)
    return [] if listed.returncode else [listed.stdout.split()[0].removeprefix("kernel-core-")]


def _leave_unmanaged(links: Sequence[str]) -> None:
    if not shutil.which("nmcli"):
        return
    # A link that the owner has a profile for would not come up at the next boot.
    profiles = run("nmcli", "--get-values", "DEVICE,FILENAME", "connection", "show", check=False).stdout
    owned = re.findall(r"^([^:\n]+):/etc/", profiles, re.M)
    spared = sorted(link for link in owned if any(fnmatch(link, pattern) for pattern in links))
    matches = [*(f"interface-name:{link}" for link in links), *(f"except:interface-name:{link}" for link in spared)]
    # A section of our own, since a second unmanaged-devices would replace the owner's.
    text = f"# Written by k3mesh.\n[device-k3mesh]\nmatch-device={';'.join(matches)}\nmanaged=0\n"
    if read(_NETWORK_MANAGER) != text:
        write(_NETWORK_MANAGER, text, 0o644)
        _reload_network_manager()


def restore_network_manager() -> None:
    if _NETWORK_MANAGER.exists():
        _NETWORK_MANAGER.unlink()
        _reload_network_manager()


def _reload_network_manager() -> None:
    """Its configuration only: no connection is touched. It may not be running."""
    run("systemctl", "reload", "NetworkManager.service", check=False)
