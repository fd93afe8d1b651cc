"""Lists of ranges that admit nobody."""

from collections.abc import Iterator, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_interface, ip_network

from k3mesh.plan.network.endpoint import is_private, written_addresses
from k3mesh.plan.nodes import Node
from k3mesh.plan.outline import UNKNOWN_CIDR
from k3mesh.plan.validation.findings import Caution, Finding
from k3mesh.spec import ClusterSpec, EndpointSpec, Problem
from k3mesh.spec.mesh import MeshSpec
from k3mesh.spec.network_values import literal

Network = IPv4Network | IPv6Network


def _has_no_sender(network: Network) -> bool:
    return network.is_loopback or network.is_multicast or network.is_unspecified


def _is_public(network: Network) -> bool:
    """Whether a packet from the internet can come from it."""
    private = is_private(network[0]) and is_private(network[-1])
    return not (private or network.is_link_local or _has_no_sender(network))


def cluster_allow_lists(spec: ClusterSpec, nodes: Sequence[Node]) -> Iterator[Finding]:
    known = () if UNKNOWN_CIDR in spec.admin_cidrs else spec.admin_cidrs
    admins = [ip_network(cidr) for cidr in known]
    written = written_addresses(spec.endpoint, [node for node in nodes if node.balances])
    yield from (of_ssh := list(_ssh_findings(spec, [node for node in nodes if not node.host])))
    if not any(isinstance(finding, Problem) for finding in of_ssh):
        yield from _cautions("adminCidrs", known, spec.endpoint, written, "the cluster's own hosts")
    vip = spec.endpoint.vip
    if vip and is_private(ip := ip_interface(vip).ip):
        alike = [network for network in admins if network.version == ip.version and not _has_no_sender(network)]
        if alike and not any(ip in network or is_private(network[0]) or is_private(network[-1]) for network in alike):
            text = f"holds only public ranges, but {ip} is private, and whoever reaches it from inside has a private"
            yield Caution("adminCidrs", f"{text} address. Add yours, unless a router forwards the API's port.")
    if spec.ingress and spec.ingress.controller in ("traefik", "own"):
        yield from _cautions("ingress.allowCidrs", spec.ingress.allow_cidrs, spec.endpoint, written, "admins and nodes")
    for name, forward in spec.forward.items():
        yield from _cautions(
            f"forward.{name}.allowCidrs", forward.allow_cidrs, spec.endpoint, written, "admins and nodes"
        )


def _ssh_findings(spec: ClusterSpec, vms: Sequence[Node]) -> Iterator[Finding]:
    key, cidrs = ("sshCidrs", spec.ssh_cidrs) if spec.ssh_cidrs else ("adminCidrs", spec.admin_cidrs)
    if spec.ssh_cidrs and not vms:
        yield Caution(
            key, "has no effect, since no pool is at Hetzner. SSH on existing hosts is as their owner set it."
        )
    if not vms or not cidrs or UNKNOWN_CIDR in cidrs:
        return
    networks = [ip_network(cidr) for cidr in cidrs]
    if not any(network.version == 4 and _is_public(network) for network in networks):
        text = "holds no public IPv4 range, and SSH to Hetzner's VMs uses IPv4 over the internet."
        fix = "Add the address that the internet sees you at, like 203.0.113.7/32."
        yield Problem(key, f"{text} {fix}", about_absence=True, rests_on=("sshCidrs",))
    for node in (node for node in vms if node.pool.jump):
        last = literal(str(node.pool.jump).rpartition(",")[2].rpartition("@")[2].partition(":")[0])
        if last and not any(last in network for network in networks):
            yield Caution(key, f"lacks {last}, the jump host of {node.path}. Add the address that it connects from.")


def mesh_allow_lists(spec: MeshSpec) -> Iterator[Caution]:
    for name, listener in spec.ports.items() if spec.endpoint.vip else ():
        path = f"ports.{name}.allowCidrs"
        if not listener.allow_cidrs:
            text = "is empty, so the port answers only the mesh's own hosts. For everyone, write 0.0.0.0/0 or ::/0."
            yield Caution(path, text)
        yield from _cautions(
            path, listener.allow_cidrs, spec.endpoint, written_addresses(spec.endpoint, ()), "the mesh's own hosts"
        )


def _cautions(
    path: str, cidrs: Sequence[str], endpoint: EndpointSpec, written: Sequence[str], others: str
) -> Iterator[Caution]:
    """`written` is empty at Hetzner. `others` are admitted anyway, which is why such a list is not refused."""
    networks = [ip_network(cidr) for cidr in cidrs]
    for network in filter(_has_no_sender, networks):
        everyone = f"{network[0]}/0"
        fix = f"For everyone, write {everyone}." if network.is_unspecified else "Give the client's own address."
        yield Caution(path, f"{network} admits nobody, since no connection comes from there. {fix}")
    families = {ip.version for ip in map(literal, written) if ip} or ({4, 6} if endpoint.ipv6 or written else {4})
    senders = [network for network in networks if not _has_no_sender(network)]
    alike = [network for network in senders if network.version in families]
    if senders and not alike:
        family = f"IPv{min(families)}"
        text = f"holds no {family} range, but the floating address is {family}, so it admits only {others}."
        yield Caution(path, f"{text} Add one{'' if written else ', or set endpoint.ipv6: true'}.")
    elif alike and not written and not any(map(_is_public, alike)):
        text = f"holds only private ranges, which never reach Hetzner, so it admits only {others}."
        yield Caution(path, f"{text} List the addresses that the internet sees the clients at.")
