"""What k3mesh sets inside the cluster, and by which way."""

from collections.abc import Sequence

from k3mesh.plan.flags import Flags, listed
from k3mesh.plan.ingress import IngressPlan
from k3mesh.plan.k3s import is_ipv6_only
from k3mesh.plan.network.cni import CNIS
from k3mesh.plan.nodes import Node
from k3mesh.plan.record import Record
from k3mesh.spec import ClusterSpec

_TOLERATED_BY_DNS = {"CriticalAddonsOnly", "node-role.kubernetes.io/control-plane"}
_NODES_PER_DNS_POD = 50


class AddonPlan(Record):
    over_ssh: bool = False
    """The operator's machine is not expected to reach the API."""
    charts: bool = False
    """Something is sent to k3s's Helm controller."""
    dns_replicas: int = 0
    """Zero leaves CoreDNS as k3s ships it."""
    dns_may_lag: bool = False
    """Some of its pods may be unable to start for now."""
    dns_needs_ipv4: bool = False
    """Its pods must be kept off IPv6-only nodes, from which they could not forward a query."""
    reconcile: int = 0

    @property
    def needs_api(self) -> bool:
        return not self.over_ssh and bool(self.charts or self.dns_replicas)


def plan_addons(spec: ClusterSpec, nodes: Sequence[Node], flags: Flags, ingress: IngressPlan | None) -> AddonPlan:
    allowed = [node for node in nodes if node.role != "balancer" and node.repelling_taints <= _TOLERATED_BY_DNS]
    homes = sum(not is_ipv6_only(node) for node in allowed) or len(allowed)
    wanted = len(allowed) > 1 and "coredns" not in listed(flags, "disable")
    # k3s's manifest already keeps CoreDNS's pods on different nodes.
    replicas = min(homes, 2 + homes // _NODES_PER_DNS_POD) if wanted else 0
    own_charts = bool(spec.rancher or spec.hetzner_volumes)
    behind_jump = any(node.balances and node.detail("jump") for node in nodes)
    # A jump host is only a hint, and whoever asks for a chart that needs the API expects to reach it.
    out_of_reach = not spec.admin_cidrs or (behind_jump and not own_charts)
    return AddonPlan(
        over_ssh=out_of_reach if spec.apply_over_ssh is None else spec.apply_over_ssh,
        charts=own_charts or (ingress is not None and ingress.controller == "traefik"),
        dns_replicas=replicas,
        dns_may_lag=CNIS[spec.cni].users_own or bool(spec.offline) or any(node.pool.allow_offline for node in nodes),
        dns_needs_ipv4=wanted and homes < len(allowed),
        reconcile=spec.reconcile,
    )
