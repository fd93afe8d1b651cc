"""What `setup` must leave to k3mesh, to k3s and to the kernel."""

import re
from collections.abc import Iterator, Mapping, Sequence

from k3mesh.plan.flags import Flags
from k3mesh.plan.network.stacking import FIRST_LISTENER
from k3mesh.plan.nodes import Node
from k3mesh.plan.setup import KUBELET_SYSCTLS
from k3mesh.spec import ClusterSpec, Problem, Setup

_OWNED_BY_FIX = {
    "k3mesh writes k3s's configuration. Put the settings under k3s": r"/etc/rancher/k3s/config\.yaml(\.d/.*)?",
    "belongs to k3mesh. Pick another path": (
        r"/(etc|run|var/lib|usr/local/lib)/k3mesh(/.*)?|/etc/.*/(zz-)?k3mesh[-.][^/]*|/usr/local/bin/k3s"
        r"|/etc/systemd/system/k3s(-agent)?\.service"
    ),
    "is the cluster's own data. Pick another path": (
        r"/var/lib/rancher/k3s/server/(db/.*|(agent-)?token)|/etc/rancher/node/.*"
    ),
    "is the host's own key, which k3mesh has pinned. Remove it": r"/etc/ssh/ssh_host_.*",
    "is not on a disk. For kernel settings, use sysctl": r"/(proc|sys|dev)/.*",
}
_FORWARDING = ("net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding")


def setup_problems(spec: ClusterSpec, nodes: Sequence[Node], pool_flags: Mapping[str, Flags]) -> Iterator[Problem]:
    """`pool_flags` has the pools that run k3s."""
    balancing = {node.pool_name for node in nodes if node.carries_endpoint}
    yield from _file_problems(spec, "setup", spec.setup)
    for name, pool in spec.pools.items():
        yield from _file_problems(spec, f"pools.{name}.setup", pool.setup)
        paths = {*spec.setup.files, *pool.setup.files}
        for path, other in ((path, other) for path in paths for other in paths if other.startswith(f"{path}/")):
            key = f"pools.{name}.setup" if path in pool.setup.files else "setup"
            yield Problem(f"{key}.files.{path}", f"is a file, and also the folder of {other}. Remove one of them.")
        users = {pool.user, *(host.user for host in (pool.hosts or {}).values() if isinstance(host.user, str))}
        homes = ("/root", *(f"/home/{user}" for user in users if user))
        for path in paths & {f"{home}/.ssh/authorized_keys" for home in homes}:
            key = f"pools.{name}.setup" if path in pool.setup.files else "setup"
            yield Problem(f"{key}.files.{path}", "would shut k3mesh out. Put people's keys under sshKeys.")
        for key, value in (spec.setup.sysctl | pool.setup.sysctl).items() if name in pool_flags else ():
            path = f"pools.{name}.setup.sysctl.{key}" if key in pool.setup.sysctl else f"setup.sysctl.{key}"
            if key in _FORWARDING and value == "0":
                yield Problem(path, "cuts off every pod. Remove it, or set it only on the balancers' pool.")
            highest = value.split()[-1] if key == "net.ipv4.ip_local_port_range" and value else ""
            if name in balancing and highest.isdecimal() and int(highest) >= FIRST_LISTENER:
                yield Problem(path, f"takes HAProxy's ports on the servers. End it at {FIRST_LISTENER - 1}.")
            if pool_flags[name].get("protect-kernel-defaults") and KUBELET_SYSCTLS.get(key, value) != value:
                text = f"must be {KUBELET_SYSCTLS[key]} with protect-kernel-defaults, or the kubelet ends. Remove it."
                yield Problem(path, text)


def _file_problems(spec: ClusterSpec, key: str, setup: Setup) -> Iterator[Problem]:
    for path, file in setup.files.items():
        own = f"{key}.files.{path}"
        given = [part for part in ("content", "source", "secret") if getattr(file, part) is not None]
        if not given or file.source == "":
            yield Problem(own, "has no text. Give it content, source or secret.", about_absence=True)
        elif given[1:]:
            yield Problem(own, f"has {' and '.join(given)}. Keep one.")
        yield from (Problem(own, f"{fix}.") for fix, pattern in _OWNED_BY_FIX.items() if re.fullmatch(pattern, path))
        if spec.registries and path == "/etc/rancher/k3s/registries.yaml":
            yield Problem(own, "is written from registries. Remove one of them.")
