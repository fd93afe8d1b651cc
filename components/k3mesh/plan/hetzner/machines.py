"""What exists at Hetzner, kept within its limits."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from k3mesh.node.host.systems import SUPPORTED, SYSTEMS, is_supported
from k3mesh.plan.network.endpoint import API_PORT
from k3mesh.plan.network.forwarding import Forward
from k3mesh.plan.network.profiles import collapsed, exposed_ports
from k3mesh.plan.network.stacking import ANYWHERE
from k3mesh.plan.nodes import Node
from k3mesh.plan.record import Record
from k3mesh.spec import ClusterSpec, Problem
from k3mesh.spec.pools import NETWORK_ZONES
from k3mesh.spec.problems import abridge

DEFAULT_IMAGE = "ubuntu-24.04"
_OTHER_SYSTEMS = ("fedora", "opensuse")
# Where Hetzner's name for a system is not its own.
_SYSTEM_IDS = {"alma": "almalinux"}
CLUSTER_LABEL = "k3mesh.io/cluster"
GROUP_SIZE = 10
SOURCES_PER_RULE = 100
# Hetzner allows 500 "effective rules" and does not say how it counts them. One a source is the safe reading.
SOURCES_PER_FIREWALL = 500
MOST_ADMIN_CIDRS = 200


class PlannedVm(Record):
    name: str
    pool: str
    role: str
    type: str
    location: str
    image: str
    placement_group: str | None


class Rule(Record):
    description: str
    protocol: Literal["tcp", "udp", "icmp"]
    port: str | None
    sources: tuple[str, ...]


class HetznerPlan(Record):
    cluster: str
    vms: dict[str, PlannedVm]
    floating_ip_types: tuple[str, ...]
    floating_ip_location: str | None
    delete_protection: bool
    admin_cidrs: tuple[str, ...]
    mesh_port: int
    api_port: int
    forwarded_ports: tuple[int, ...] = ()
    """Open to all here. The hosts themselves filter those that have `allowCidrs`."""
    forwarded_udp: tuple[int, ...] = ()
    balancing_role: str | None = "balancer"
    """Whose VMs the floating IPs move between."""
    other_balancer: tuple[str, ...] = ()
    """The sources of the API, if someone else's balancer dials the nodes themselves."""
    ssh_cidrs: tuple[str, ...] = ()
    """In place of `admin_cidrs`."""

    @property
    def balancers(self) -> list[str]:
        return [node for node, vm in self.vms.items() if vm.role == self.balancing_role]

    def node_rules(self) -> list[Rule]:
        rules = self._host_rules()
        return self._with_endpoint(rules, self.other_balancer) if self.other_balancer else rules

    def _host_rules(self) -> list[Rule]:
        return [
            *_rules("SSH", "22", self.ssh_cidrs or self.admin_cidrs),
            # A NAT's outside address cannot be known, and WireGuard answers nobody without a peer's key.
            Rule(description="WireGuard", protocol="udp", port=str(self.mesh_port), sources=ANYWHERE),
            Rule(description="Path MTU discovery and ping", protocol="icmp", port=None, sources=ANYWHERE),
        ]

    def balancer_rules(self, api_sources: tuple[str, ...]) -> list[Rule]:
        return self._with_endpoint(self._host_rules(), api_sources)

    def endpoint_rules(self, api_sources: tuple[str, ...]) -> list[Rule]:
        """For servers that carry the endpoint, on top of the nodes' rules."""
        return self._with_endpoint([], api_sources)

    def _with_endpoint(self, rules: list[Rule], api_sources: tuple[str, ...]) -> list[Rule]:
        rules += (rule for port in self.forwarded_ports for rule in _rules("Forwarded", str(port), ANYWHERE))
        rules += (
            Rule(description="Forwarded", protocol="udp", port=str(port), sources=ANYWHERE)
            for port in self.forwarded_udp
        )
        return [*rules, *self._api_rules(api_sources, taken=sum(len(rule.sources) for rule in rules))]

    def joining_rules(self, api_sources: tuple[str, ...], known_before: tuple[str, ...]) -> list[Rule]:
        """For the sources that are known only once the VMs exist."""
        return self._api_rules(tuple(source for source in api_sources if source not in known_before), taken=0)

    def _api_rules(self, sources: tuple[str, ...], taken: int) -> list[Rule]:
        if len(sources) > SOURCES_PER_FIREWALL - taken:
            return list(_rules("API, filtered on the host", str(self.api_port), ANYWHERE))
        return list(_rules("API", str(self.api_port), sources))


def _rules(description: str, port: str, sources: tuple[str, ...]) -> Iterator[Rule]:
    for start in range(0, len(sources), SOURCES_PER_RULE):
        yield Rule(
            description=description, protocol="tcp", port=port, sources=sources[start : start + SOURCES_PER_RULE]
        )


def plan_hetzner(
    spec: ClusterSpec, nodes: list[Node], forwards: Sequence[Forward], outsiders: tuple[str, ...]
) -> HetznerPlan | None:
    """`outsiders` are the admins, and someone else's balancer."""
    ours = [node for node in nodes if not node.host]
    if not ours:
        return None
    groups = _placement_groups(ours, spec.hetzner.max_placement_groups)
    vms = {
        node.name: PlannedVm(
            name=f"{spec.name}-{node.name}",
            pool=node.pool_name,
            role=node.role,
            type=node.pool.type or "",
            location=node.location,
            image=node.pool.image or DEFAULT_IMAGE,
            placement_group=groups.get(node.name),
        )
        for node in ours
    }
    home = next((node.location for node in ours if node.balances), None)
    theirs = bool(spec.endpoint.address)

    def ports(protocol: str) -> tuple[int, ...]:
        chosen = [forward for forward in forwards if forward.protocol == protocol]
        return tuple(exposed_ports(chosen, ()) if theirs else (forward.port for forward in chosen))

    return HetznerPlan(
        cluster=spec.name,
        vms=vms,
        floating_ip_types=() if home is None else ("ipv4", "ipv6") if spec.endpoint.ipv6 else ("ipv4",),
        floating_ip_location=home,
        delete_protection=spec.hetzner.delete_protection,
        admin_cidrs=collapsed(spec.admin_cidrs),
        ssh_cidrs=collapsed(spec.ssh_cidrs),
        mesh_port=spec.network.port,
        api_port=API_PORT if theirs else spec.endpoint.port,
        forwarded_ports=ports("tcp"),
        forwarded_udp=ports("udp"),
        balancing_role=next((node.role for node in ours if node.balances), None),
        other_balancer=outsiders if theirs else (),
    )


def _placement_groups(nodes: list[Node], most: int) -> dict[str, str]:
    """A VM's group follows from its pool and number, because a running VM cannot change groups."""
    chunk = {node.name: (node.number - 1) // GROUP_SIZE + 1 for node in nodes}
    wanted = sorted({(node.role == "agent", chunk[node.name], node.pool_name) for node in nodes})
    granted = {(pool, number) for rank, (agent, number, pool) in enumerate(wanted) if rank < most or not agent}
    return {
        node.name: f"{node.pool_name}-{chunk[node.name]}"
        for node in nodes
        if (node.pool_name, chunk[node.name]) in granted
    }


def is_unsupported(system: str, version: str) -> bool:
    """False if these do not tell, as for an app's image or a snapshot."""
    system = _SYSTEM_IDS.get(system, system)
    return system in (*_OTHER_SYSTEMS, *SYSTEMS) and not is_supported(system, version)


def hetzner_problems(spec: ClusterSpec, nodes: list[Node]) -> Iterator[Problem]:
    ours = [node for node in nodes if not node.host]
    if ours and not (spec.ssh_cidrs or spec.admin_cidrs):
        text = "is missing, and Hetzner's firewall would shut out SSH. Add your address, like [203.0.113.7/32]."
        yield Problem("adminCidrs", text, about_absence=True, rests_on=("sshCidrs",))
    for key, cidrs in (("adminCidrs", spec.admin_cidrs), ("sshCidrs", spec.ssh_cidrs)):
        if ours and len(cidrs) > MOST_ADMIN_CIDRS:
            yield Problem(key, f"Hetzner's firewall has room for {MOST_ADMIN_CIDRS}. List wider ranges.")
    for node in {node.pool_name: node for node in ours if len(f"{spec.name}-{node.name}") > 63}.values():
        text = f"the VM's name {spec.name}-{node.name} is longer than 63 characters. Shorten the pool's or cluster's."
        yield Problem(node.path, text)
    for pool, image in {node.pool_name: node.pool.image for node in ours if node.pool.image}.items():
        system, _, version = image.partition("-")
        if is_unsupported(system, version):
            yield Problem(f"pools.{pool}.image", f"{image} is not supported. Use {SUPPORTED}, like debian-13.")
    located = sorted({(node.pool_name, node.location) for node in ours if node.balances and node.location})
    if len({NETWORK_ZONES[location] for _, location in located}) > 1:
        places = abridge(f"{pool} in {location} ({NETWORK_ZONES[location]})" for pool, location in located)
        yield Problem(
            f"pools.{located[-1][0]}.location",
            f"a floating IP stays in one network zone, but its VMs span several: {places}. Pick one zone.",
        )
    for name, settings in {node.pool_name: node.pool for node in ours}.items():
        for skipped in (one for one in settings.without if not re.fullmatch(rf"{re.escape(name)}-[1-9][0-9]*", one)):
            text = f"{skipped} is not a name of this pool's VMs. Write it like {name}-2."
            yield Problem(f"pools.{name}.without", text)
