"""Cilium's chart, with the values that follow from the plan."""

from collections.abc import Sequence
from typing import Any

from k3mesh.plan.charts.chart import HOME, Chart
from k3mesh.plan.nodes import Node
from k3mesh.plan.record import Record
from k3mesh.spec import CiliumSpec, ClusterSpec

# Beside those that Kubernetes sets itself, these are all that k3s's bootstrap job tolerates. No effect means any.
BOOTSTRAP_TOLERATES = {
    "CriticalAddonsOnly": None,
    "node-role.kubernetes.io/control-plane": "NoSchedule",
    "node-role.kubernetes.io/etcd": "NoExecute",
}
# The job pulls its own image first.
_SECONDS = 900


class CiliumPlan(Record):
    chart: Chart
    pod_cidr: str
    mtu: int
    node_ports: str
    operators: int
    at_once: int
    """How many agent pods may be down during a rollout."""
    values: dict[str, Any] = {}
    reconcile: int = 0


def takes_bootstrap_job(node: Node) -> bool:
    def tolerated(taint: str) -> bool:
        name, _, effect = taint.rpartition(":")
        return effect == "PreferNoSchedule" or BOOTSTRAP_TOLERATES.get(name.partition("=")[0], "") in (None, effect)

    return all(map(tolerated, node.taints))


def plan_cilium(spec: ClusterSpec, nodes: Sequence[Node], node_ports: str) -> CiliumPlan | None:
    if spec.cni != "cilium":
        return None
    wanted, members = spec.cilium or CiliumSpec(), [node for node in nodes if node.role != "balancer"]
    online = [node for node in members if node.name not in spec.offline]
    chart = Chart(
        name="cilium",
        repo=wanted.repo,
        version=wanted.version,
        namespace=HOME,
        seconds=_SECONDS,
        leave_out="make a new cluster with cni: none",
    )
    return CiliumPlan(
        chart=chart,
        pod_cidr=spec.network.pod_cidr,
        mtu=spec.network.mtu,
        node_ports=node_ports,
        operators=2 if sum(map(takes_bootstrap_job, members)) > 1 else 1,
        # An offline node's pod counts as down, and would otherwise stall every rollout.
        at_once=len(members) - len(online) + spec.unavailable_of(len(online)),
        values=wanted.values,
        reconcile=spec.reconcile,
    )
