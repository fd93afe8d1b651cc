"""The whole procedure from a spec to a Plan, in order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from k3mesh.plan.addons import AddonPlan, plan_addons
from k3mesh.plan.balancers import BalancerPlan, plan_balancers, plan_failover
from k3mesh.plan.charts.chart import open_nodes
from k3mesh.plan.charts.cilium import plan_cilium
from k3mesh.plan.charts.rancher import RancherPlan, plan_rancher, rancher_cautions, rancher_problems
from k3mesh.plan.flags import Flags, merged, read_flags
from k3mesh.plan.hetzner.machines import HetznerPlan, hetzner_problems, plan_hetzner
from k3mesh.plan.hetzner.volumes import VolumesPlan, plan_volumes, volume_problems, with_volume_labels
from k3mesh.plan.ingress import (
    IngressPlan,
    choose,
    disabled_parts,
    ingress_problems,
    plan_ingress,
    traefik_obstacle,
)
from k3mesh.plan.k3s import K3sPlan, fixed_settings, plan_node
from k3mesh.plan.mesh import Member, MeshPlan, member_of
from k3mesh.plan.network.addresses import mesh_addresses
from k3mesh.plan.network.cni import CNIS
from k3mesh.plan.network.endpoint import Endpoint, as_cidr, is_own_address, join_urls, plan_endpoint, sources
from k3mesh.plan.network.forwarding import (
    Forward,
    claimed_ports,
    further_forwards,
    port_clashes,
    served_ports,
    udp_clashes,
)
from k3mesh.plan.network.paths import Paths
from k3mesh.plan.network.profiles import collapsed, exposed_ports, node_port_range, plan_profiles, waived_needs
from k3mesh.plan.nodes import Node, Provisioned, expand, setting_paths
from k3mesh.plan.outline import outlined
from k3mesh.plan.setup import files_read_by_k3s, plan_setups
from k3mesh.plan.validation.allow_lists import cluster_allow_lists
from k3mesh.plan.validation.backups import backup_findings
from k3mesh.plan.validation.cautions import cautions
from k3mesh.plan.validation.cilium import cilium_findings
from k3mesh.plan.validation.endpoints import endpoint_problems, exposure_problems
from k3mesh.plan.validation.findings import sort_out
from k3mesh.plan.validation.layouts import layout_problems, ranges, registry_problems
from k3mesh.plan.validation.oidc import oidc_findings
from k3mesh.plan.validation.placement import ingress_cautions, placement_cautions
from k3mesh.plan.validation.raw_flags import flag_findings
from k3mesh.plan.validation.setup import setup_problems
from k3mesh.plan.validation.traefik import traefik_findings
from k3mesh.spec import ClusterSpec, Problem, Refusal
from k3mesh.spec.pools import MOST_NODES
from k3mesh.spec.problems import abridge
from k3mesh.spec.reading import read_spec, too_many_nodes

# Without one of these, a pool still has all its nodes.
_DETAIL = re.compile(
    r"pools\.[^.]+\.(hosts\.[^.]+\.)?(labels|taints|k3s|user|port|jump|hostkey|site|siteaddress|nat|generation"
    r"|type|location|image|meshblock|meshaddress|airgapimages|allowoffline|setup)\b"
)


@dataclass(frozen=True)
class Plan:
    spec: ClusterSpec
    """As it was given, so some of its values may be other resources' outputs."""
    nodes: list[Node]
    mesh: MeshPlan
    balancers: BalancerPlan
    k3s: K3sPlan
    hetzner: HetznerPlan | None
    api_sources: tuple[str, ...]
    """Who may reach the API at the endpoint."""
    ingress: IngressPlan | None
    forwards: tuple[Forward, ...]
    """Every port of the endpoint but the API's."""
    addons: AddonPlan
    no_ingress_since: str | None
    """What rules out the default ingress of a stack file that asks for none in particular."""
    rancher: RancherPlan | None
    volumes: VolumesPlan | None
    setting_cautions: tuple[str, ...]
    """Warnings about settings that might not work."""

    @property
    def over_ssh(self) -> bool:
        return self.addons.over_ssh

    @property
    def endpoint(self) -> Endpoint:
        return self.k3s.endpoint

    def runs(self, node: Node) -> list[str]:
        """`pods` are those without tolerations."""
        runs = {
            "balancer": node.carries_endpoint,
            "ingress": self.ingress and node.name in self.ingress.nodes,
            "pods": open_nodes([node]),
        }
        return [what for what, it_does in runs.items() if it_does]

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.mesh.members, self.mesh.profiles)

    @cached_property
    def warnings(self) -> list[str]:
        of_layout = cautions(outlined(self.spec), self.nodes, self.paths, self.hetzner, self.no_ingress_since)
        return [*of_layout, *self.setting_cautions, *rancher_cautions(self.spec, self.ingress)]


def plan_settings(written: object, earlier: Iterable[Problem] = ()) -> Plan:
    """Plan from settings as they were written, or raise one Refusal with the problems of every stage."""
    problems = list(earlier)
    try:
        reading = read_spec(written)
        problems += reading.problems
        plan = build_plan(reading.spec)
    except Refusal as refusal:
        unread = {problem.path.lower() for problem in problems}
        problems += [problem for problem in refusal.problems if not _follows_from(problem, unread)]
    if problems:
        raise Refusal(problems)
    return plan


def _follows_from(problem: Problem, unread: set[str]) -> bool:
    """Whether a problem may only exist because an unreadable value was left out."""
    own = problem.path.lower()
    for path in (own, *map(str.lower, problem.rests_on)):
        if path in unread or any(path[: dot.start()] in unread for dot in re.finditer(r"\.", path)):
            return True
    # A pool that was left out may be the balancers'.
    lacks_nodes = any(path.startswith("pools") and not _DETAIL.match(path) for path in unread)
    lacks_part = own != "pools" and any(path.startswith((f"{own}.", f"{own}[")) for path in unread)
    return problem.about_absence and (
        lacks_part or (lacks_nodes and own in ("pools", "offline", "endpoint", "endpoint.port"))
    )


def build_plan(spec: ClusterSpec, provisioned: Provisioned | None = None) -> Plan:
    """Plan a cluster, or raise a Refusal. Without `provisioned`, Hetzner's addresses are placeholders."""
    count = sum((pool.count or 0) if pool.hosts is None else len(pool.hosts) for pool in spec.pools.values())
    if count > MOST_NODES:
        raise Refusal([too_many_nodes(count)])
    written, spec = spec, outlined(spec)
    nodes = expand(spec, provisioned)
    balancers = [node for node in nodes if node.balances]
    problems = [*layout_problems(spec, nodes), *endpoint_problems(spec, nodes), *hetzner_problems(spec, nodes)]

    addresses = mesh_addresses(spec.network.mesh_cidr, nodes, problems)
    endpoint = plan_endpoint(spec, balancers, addresses, provisioned)
    known_sources = {node.name: sources(spec, node, balancers) for node in nodes if node.role != "balancer"}
    node_cidrs = filter(None, (as_cidr(address) for listed in known_sources.values() for address in listed))
    theirs = (*filter(None, [as_cidr(spec.endpoint.address or "")]), *spec.endpoint.balancer_cidrs)
    api_sources = collapsed((*spec.admin_cidrs, *node_cidrs, *theirs))
    failover = plan_failover(spec, balancers, provisioned)
    servers = [addresses[node.name] for node in nodes if node.role == "server"]

    def urls(node: Node) -> tuple[str, ...]:
        # Through the mesh, a lone server's nodes do not notice when it grows and the endpoint moves.
        reaches_it = bool(known_sources[node.name]) and not is_own_address(spec.endpoint, balancers)
        return join_urls(endpoint, reaches_it, sorted(servers, key=lambda address: address == addresses[node.name]))

    cluster_flags = read_flags(spec.k3s, "k3s", None, problems)

    wanted = choose(spec, nodes, cluster_flags)
    proxies = collapsed(theirs) or tuple(sorted(addresses[node.name] for node in balancers))
    ingress = plan_ingress(spec, wanted, nodes, endpoint, proxies)
    forwards = (*(ingress.forwards if ingress else ()), *further_forwards(spec, nodes, problems))
    tcp, udp = ([one for one in forwards if one.protocol == protocol] for protocol in ("tcp", "udp"))
    problems += [
        *ingress_problems(spec, nodes, cluster_flags),
        *port_clashes(spec, nodes, tcp),
        *udp_clashes(spec, nodes, udp),
        *(exposure_problems(nodes, forwards) if spec.endpoint.address else ()),
    ]
    turned_off: Flags = {"disable": parts} if (parts := disabled_parts(spec, wanted, cluster_flags)) else {}
    ingress_nodes = set(ingress.nodes if ingress else ())

    own_flags = {
        name: read_flags(pool.k3s, f"pools.{name}.k3s", pool.role, problems)
        for name, pool in spec.pools.items()
        if pool.role != "balancer"
    }
    pool_flags = {
        name: merged(spec.pools[name].role, cluster_flags, turned_off, own) for name, own in own_flags.items()
    }
    problems += [*registry_problems(spec, pool_flags.values()), *setup_problems(spec, nodes, pool_flags)]
    setups = plan_setups(spec, pool_flags)
    k3s = K3sPlan(
        name=spec.name,
        version=spec.version,
        release_mirror=spec.release_mirror,
        mtu=spec.network.mtu,
        endpoint=endpoint,
        discard_volumes=spec.discard_volumes,
        nodes={
            node.name: plan_node(
                spec,
                node,
                addresses[node.name],
                endpoint,
                urls(node),
                pool_flags[node.pool_name],
                node.name in ingress_nodes,
                files_read_by_k3s(setups.get(node.pool_name), pool_flags[node.pool_name]),
            )
            for node in nodes
            if node.role != "balancer"
        },
        fixed=fixed_settings(spec, cluster_flags),
        max_unavailable=spec.unavailable_of(sum(node.role == "agent" for node in nodes)),
        drain_timeout=spec.drain_timeout,
        reconcile=spec.reconcile,
        own_cni=CNIS[spec.cni].users_own,
        registries=spec.registries,
        mesh_cidr=spec.network.mesh_cidr,
        oidc=spec.oidc,
        cilium=plan_cilium(spec, nodes, node_port_range(cluster_flags)),
    )

    hetzner = plan_hetzner(spec, nodes, forwards, collapsed((*spec.admin_cidrs, *theirs)))

    def member(node: Node) -> Member:
        own_udp = exposed_ports([one for one in udp if node.name in one.nodes], api_sources)
        duties = {
            "serves": served_ports(node, tcp),
            "serves_udp": own_udp if spec.endpoint.address else dict.fromkeys(own_udp, ()),
            "claims": claimed_ports(node, tcp, spec.endpoint.port),
            "waived": waived_needs(pool_flags.get(node.pool_name, {})),
            "setup": node.pool_name if node.pool_name in setups else None,
            "endpoint": failover.redirected if node.carries_endpoint else (),
        }
        if hetzner and not node.host and (node.carries_endpoint or spec.endpoint.address):
            duties |= {"closed_tcp": hetzner.forwarded_ports, "closed_udp": hetzner.forwarded_udp}
        return member_of(node, addresses[node.name], spec.offline).model_copy(update=duties)

    mesh = MeshPlan(
        cidr=spec.network.mesh_cidr,
        mtu=spec.network.mtu,
        port=spec.network.port,
        members={node.name: member(node) for node in nodes},
        profiles=plan_profiles(spec, cluster_flags, api_sources, forwards),
        inner_ranges={path: cidr for path, cidr in ranges(spec).items() if path != "network.meshCidr"},
        fixed=k3s.fixed,
        reconcile=spec.reconcile,
        setups=setups,
        ssh_keys=dict(sorted(spec.ssh_keys.items())),
        exposed=exposed_ports(tcp, api_sources) if spec.endpoint.address else {},
    )
    problems += path_problems(mesh)
    addons = plan_addons(spec, nodes, cluster_flags, ingress)
    problems += rancher_problems(spec, nodes, cluster_flags, ingress, over_ssh=addons.over_ssh)
    problems += volume_problems(spec, nodes, cluster_flags, over_ssh=addons.over_ssh)
    findings = chain(
        flag_findings(spec, nodes, cluster_flags, own_flags),
        cluster_allow_lists(spec, nodes),
        placement_cautions(nodes, cluster_flags, spec.network.port),
        ingress_cautions(nodes, ingress, chosen=bool(wanted and wanted.pools)),
        oidc_findings(spec.oidc, pool_flags.values()),
        backup_findings(spec.backups.s3),
        traefik_findings(ingress, spec.version),
        cilium_findings(spec, nodes, cluster_flags, k3s, forwards),
    )
    setting_cautions = sort_out(findings, problems)
    if problems:
        raise Refusal(problems)
    return Plan(
        spec=written,
        nodes=nodes,
        mesh=mesh,
        balancers=plan_balancers(spec, nodes, mesh, failover, forwards),
        k3s=with_volume_labels(k3s, nodes) if spec.hetzner_volumes else k3s,
        hetzner=hetzner,
        api_sources=api_sources,
        ingress=ingress,
        forwards=forwards,
        addons=addons.model_copy(update={"charts": True}) if spec.rancher or spec.hetzner_volumes else addons,
        no_ingress_since=None if spec.ingress else traefik_obstacle(spec, nodes, cluster_flags),
        rancher=plan_rancher(spec, nodes),
        volumes=plan_volumes(spec, nodes, cluster_flags),
        setting_cautions=setting_cautions,
    )


def with_offline(spec: ClusterSpec, down: Iterable[str]) -> ClusterSpec:
    return spec.model_copy(update={"offline": tuple(dict.fromkeys((*spec.offline, *down)))})


def path_problems(mesh: MeshPlan) -> list[Problem]:
    problems = []
    for member, peers, why in Paths(mesh.members, mesh.profiles).broken():
        text = f"{member.name} has no direct path to {abridge(peers)}, which it needs: {why}."
        ends = (member.path, mesh.members[peers[0]].path)
        rests_on = tuple(path for end in ends for path in setting_paths(end, "site", "siteAddress", "nat"))
        problems.append(Problem(member.path, text, rests_on=rests_on))
    return problems
