"""Layouts that cannot work, each with its key path and fix."""

from collections.abc import Iterable, Iterator
from ipaddress import ip_interface, ip_network
from itertools import combinations

from k3mesh.plan.flags import Flags
from k3mesh.plan.network.cni import VXLAN_PORT
from k3mesh.plan.nodes import PENDING, Node, setting_paths
from k3mesh.spec import ClusterSpec, Pool, Problem
from k3mesh.spec.network_values import literal
from k3mesh.spec.pools import INHERITED_BY_HOSTS, INHERITED_BY_VMS
from k3mesh.spec.problems import abridge, suggest

_HETZNER_KEYS = {"count": "3", "type": "cpx22", "location": "fsn1"}
_TELL_APART = ("port", "jump", "nat", "site", "siteAddress")


def ranges(spec: ClusterSpec) -> dict[str, str]:
    network = spec.network
    return {
        "network.meshCidr": network.mesh_cidr,
        "network.podCidr": network.pod_cidr,
        "network.serviceCidr": network.service_cidr,
    }


def layout_problems(spec: ClusterSpec, nodes: list[Node]) -> Iterator[Problem]:
    for name, pool in spec.pools.items():
        yield from _pool_problems(f"pools.{name}", pool)
        if pool.allow_offline and pool.role != "agent":
            text = f"is for agents only. Remove it, and list a {pool.role} that is down in offline."
            yield Problem(f"pools.{name}.allowOffline", text)
    yield from _role_problems(spec, nodes)
    yield from duplicates(nodes)
    yield from _range_problems(spec, nodes)


def registry_problems(spec: ClusterSpec, pool_flags: Iterable[Flags]) -> Iterator[Problem]:
    if spec.registries is None:
        return
    if any("private-registry" in flags for flags in pool_flags):
        yield Problem("registries", "would be ignored, since the k3s flag private-registry is set. Remove one of them.")
    for registry, config in spec.registries.configs.items():
        path, tls = f"registries.configs.{registry}.tls", config.tls
        if tls and tls.ca and tls.ca_file:
            yield Problem(path, "has both ca and caFile. Keep one.")
        if tls and bool(tls.cert_file) != bool(tls.key_file):
            yield Problem(path, "has only one of certFile and keyFile. Give both.", about_absence=True)


def _given(pool: Pool, *fields: str) -> list[str]:
    return [field for field in fields if getattr(pool, field) not in (None, {}, ())]


def _pool_problems(path: str, pool: Pool) -> Iterator[Problem]:
    def each(fields: list[str], text: str, *, about_absence: bool = False) -> Iterator[Problem]:
        return (Problem(f"{path}.{Pool.model_fields[field].alias}", text, about_absence) for field in fields)

    if pool.hosts is not None:
        text = "is for Hetzner VMs, but this pool lists hosts. Remove it, or make two pools."
        yield from each(_given(pool, *_HETZNER_KEYS, "image", "mesh_block", "without"), text)
    elif _given(pool, *_HETZNER_KEYS):
        for key, example in _HETZNER_KEYS.items():
            if getattr(pool, key) is None:
                yield from each([key], f"is missing. Add it, like {key}: {example}", about_absence=True)
        others = (field for field in INHERITED_BY_HOSTS if field not in INHERITED_BY_VMS)
        yield from each(_given(pool, *others), "is for existing hosts, not for Hetzner VMs. Remove it.")
    else:
        yield Problem(path, "has no machines. Give it hosts, or count, type and location.", about_absence=True)
    if pool.role == "balancer":
        text = "has no effect, since balancers do not run k3s. Remove it."
        yield from each(_given(pool, "labels", "taints", "k3s", "airgap_images"), text)
        for name, host in (pool.hosts or {}).items():
            yield from (
                Problem(f"{path}.hosts.{name}.{key}", text) for key in ("labels", "taints") if getattr(host, key)
            )


def _role_problems(spec: ClusterSpec, nodes: list[Node]) -> Iterator[Problem]:
    for role in ("balancer", "server"):
        names = {node.name for node in nodes if node.role == role}
        if not names and role == "server":
            yield Problem("pools", "there is no server. Add a pool with role: server.", about_absence=True)
        elif names and names <= set(spec.offline):
            text = f"lists every {role}, but a change needs one. Bring one back, or add one."
            yield Problem("offline", text, about_absence=True)
    known = [node.name for node in nodes]
    for name in spec.offline:
        if name not in known:
            yield Problem(
                "offline",
                f"{name} is not a node; if it was removed, drop it here too. {suggest(name, known)}",
                about_absence=True,
            )
    for name in (name for name in spec.discard_volumes if name in known):
        text = f"{name} is a node of the cluster. List a node only in the edit that removes it, so drop it here."
        yield Problem("discardVolumes", text)


def duplicates(nodes: list[Node]) -> Iterator[Problem]:
    owners: dict[object, Node] = {}
    for node in nodes:
        if (first := owners.setdefault(node.name, node)) is not node:
            yield Problem(node.path, f"the name {node.name} is a duplicate: pool {first.pool_name} has it. Rename one.")
        for key, address, claim in _claims(node):
            if (first := owners.setdefault(claim, node)) is not node:
                text = f"{address} is a duplicate: {first.name} has it too. Give each its own."
                rests_on = (*setting_paths(node.path, *_TELL_APART), *setting_paths(first.path, *_TELL_APART))
                yield Problem(node.key(key), text, rests_on=rests_on)
                break
        if len(node.ips) == 2 and node.ips[0].version == node.ips[1].version:
            text = "lists two addresses of one family. Keep one; an address inside the site goes in siteAddress."
            yield Problem(node.key("address"), text)
        if node.detail("site_address") and not node.detail("site"):
            text = "has no effect without site. Name the site."
            yield Problem(node.key("siteAddress"), text, rests_on=setting_paths(node.path, "site"))


def _claims(node: Node) -> Iterator[tuple[str, str, object]]:
    """Behind different NATs the same private address is fine, as long as SSH can tell the hosts apart."""
    site, inside = node.detail("site"), node.detail("site_address")
    for address in (address for address in node.addresses if address != PENDING and node.host):
        yield "address", address, ("ssh", address, node.detail("port") or 22, node.detail("jump"))
        if not node.detail("nat"):
            yield "address", address, ("dialable", address)
        if site and not inside:
            yield "address", address, ("site", site, address)
    if inside:
        yield "siteAddress", inside, ("site", site, inside)


def overlaps(named: dict[str, str], nodes: list[Node], vip: str | None) -> Iterator[Problem]:
    networks = {path: ip_network(cidr) for path, cidr in named.items()}
    for (path, network), (other_path, other) in combinations(networks.items(), 2):
        if network.overlaps(other):
            text = f"{other} overlaps {path} ({network}). Move one of them to a free range."
            yield Problem(other_path, text, rests_on=(path,))
    used = [(node.name, ip) for node in nodes for ip in node.own_ips]
    used += [("endpoint.vip", ip_interface(vip).ip)] if vip else []
    for path, network in networks.items():
        if inside := [f"{name} ({ip})" for name, ip in used if ip in network]:
            yield Problem(path, f"{network} overlaps the address of {abridge(inside)}. Move it to a free range.")


def _range_problems(spec: ClusterSpec, nodes: list[Node]) -> Iterator[Problem]:
    yield from overlaps(ranges(spec), nodes, spec.endpoint.vip)
    theirs = literal(spec.endpoint.address or "")
    for path, cidr in ranges(spec).items():
        if theirs and theirs in ip_network(cidr):
            yield Problem(path, f"{cidr} overlaps endpoint.address ({theirs}). Move it to a free range.")
    needed = sum(node.role != "balancer" for node in nodes)
    room = ip_network(spec.network.pod_cidr).num_addresses // 256
    if needed > room:
        prefix = 24 - (needed - 1).bit_length()
        text = f"holds {room} nodes, a /24 each, but there are {needed}. Use a /{prefix} or wider, like 10.48.0.0/14."
        yield Problem("network.podCidr", text)
    if ip_network(spec.network.service_cidr).prefixlen < 12:
        yield Problem("network.serviceCidr", "is wider than Kubernetes allows. Use a /12 or narrower.")
    if spec.network.port == VXLAN_PORT:
        yield Problem("network.port", f"{VXLAN_PORT} is the pod network's port. Pick another, like 51820.")
