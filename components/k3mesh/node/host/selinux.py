"""What k3s and HAProxy need where SELinux is on. Its mode is never changed."""

import re
from pathlib import Path

from ..services import File, Service
from ..system import HostError, load, relabel, run, store, write
from . import dnf

K3S_CONFIG: File = {
    "path": "/etc/rancher/k3s/config.yaml.d/40-k3mesh-selinux.yaml",
    "content": "# Written by k3mesh, as SELinux is on here.\nselinux: true\n",
    "mode": 0o600,
    "effect": "restart",
    "check": [],
    "noted": "",
}
_POLICY = "k3s-selinux"
_REPOSITORY = Path("/etc/yum.repos.d/k3mesh-k3s-selinux.repo")
# k3s's own installer gives 10 the package of 9 too.
_RANCHER = f"""\
# Written by k3mesh.
[k3mesh-k3s-selinux]
name=The SELinux policy of k3s
baseurl=https://rpm.rancher.io/k3s/stable/common/centos/9/noarch
includepkgs={_POLICY}
gpgcheck=1
repo_gpgcheck=0
gpgkey=https://rpm.rancher.io/public.key
"""
_AGENT = Path("/var/lib/rancher/k3s/agent")
_SNAPSHOTS = _AGENT / "containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"
# Without it HAProxy may bind and dial only web ports.
_HAPROXY = "haproxy_connect_any"


def with_k3s_config(service: Service) -> Service:
    """Unless the stack file sets the flag itself, which the drop-in would override."""
    configs = (file["content"] for file in service["files"] if file["path"].endswith("/config.yaml"))
    if any(re.search(r"^selinux:", text, re.M) for text in configs):
        return service
    return {**service, "files": [*service["files"], K3S_CONFIG]}


def install_k3s_policy() -> None:
    """From the host's own repositories if one has it, as a mirror does, and otherwise from Rancher's."""
    if not dnf.is_installed(_POLICY):
        if not dnf.is_offered(_POLICY):
            write(_REPOSITORY, _RANCHER, 0o644)
        try:
            dnf.ensure(["container-selinux", _POLICY])
        except HostError as error:
            # Out of reach, it would fail the owner's dnf too.
            _REPOSITORY.unlink(missing_ok=True)
            fix = f"If it cannot reach rpm.rancher.io, install {_POLICY} there, or give it a repository that has it."
            raise HostError(f"SELinux is on, so k3s needs its policy, but {error}\n{fix}") from None
    # The package makes and labels this folder only when it is installed, and a cleanup removes it.
    if not _SNAPSHOTS.exists():
        _SNAPSHOTS.mkdir(parents=True)
        relabel(
            _AGENT.parent, *(folder for folder in (_SNAPSHOTS, *_SNAPSHOTS.parents) if folder.is_relative_to(_AGENT))
        )


def allow_haproxy() -> None:
    # What is set for now may not be set for the next boot, so the first time it is set regardless.
    is_on = run("getsebool", _HAPROXY).stdout.split()[-1] == "on"
    if not is_on or not load("selinux").get("lasts"):
        store("selinux", was_on=load("selinux").get("was_on", is_on))
        run("setsebool", "-P", _HAPROXY, "on")
        store("selinux", lasts=True)


def undo() -> None:
    _REPOSITORY.unlink(missing_ok=True)
    if load("selinux").get("was_on") is False:
        run("setsebool", "-P", _HAPROXY, "off")
