"""Hetzner's CSI driver: where it runs, and whether its class is the default."""

from collections.abc import Iterator, Sequence

from k3mesh.plan.charts.chart import HOME, Chart, chart_problems
from k3mesh.plan.flags import Flags, listed
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.nodes import Node
from k3mesh.plan.record import Record
from k3mesh.spec import ClusterSpec, Problem

# The driver's own label, which Hetzner's cloud controller would set.
LABEL, AT_HETZNER = "instance.hetzner.cloud/provided-by", "cloud"
CHART = Chart(
    name="hcloud-csi",
    repo="https://charts.hetzner.cloud",
    version="2.23.0",
    namespace=HOME,
    seconds=900,
    leave_out="remove hetznerVolumes",
)


class VolumesPlan(Record):
    cluster: str
    location: str
    """For volumes that no pod has claimed yet. The others follow their pod."""
    tolerated: tuple[str, ...]
    """The keys of the taints that the controller must bear to find a Hetzner node."""
    is_default: bool
    offline: int
    """How many of its nodes are down for now."""


def _takes_volumes(node: Node) -> bool:
    return not node.host and node.role != "balancer"


def with_volume_labels(k3s: K3sPlan, nodes: Sequence[Node]) -> K3sPlan:
    planned = dict(k3s.nodes)
    for name in (node.name for node in nodes if _takes_volumes(node)):
        planned[name] = planned[name].model_copy(update={"labels": planned[name].labels | {LABEL: AT_HETZNER}})
    return k3s.model_copy(update={"nodes": planned})


def volume_problems(spec: ClusterSpec, nodes: Sequence[Node], flags: Flags, *, over_ssh: bool) -> Iterator[Problem]:
    if not spec.hetzner_volumes:
        return
    yield from chart_problems("hetznerVolumes", nodes, flags, over_ssh=over_ssh)
    vms = list(filter(_takes_volumes, nodes))
    if not vms:
        text = "needs a server or agent at Hetzner, as volumes attach only to its VMs. Add such a pool, or remove it."
        yield Problem("hetznerVolumes", text)
    for node in (node for node in vms if node.pool.labels.get(LABEL, AT_HETZNER) != AT_HETZNER):
        yield Problem(f"{node.path}.labels", f"{LABEL} is set by hetznerVolumes. Remove it.")


def plan_volumes(spec: ClusterSpec, nodes: Sequence[Node], flags: Flags) -> VolumesPlan | None:
    if not spec.hetzner_volumes:
        return None
    vms = list(filter(_takes_volumes, nodes))
    taints = [node.repelling_taints for node in vms]
    return VolumesPlan(
        cluster=spec.name,
        location=vms[0].location,
        tolerated=tuple(sorted(set().union(*taints))) if all(taints) else (),
        # Of two default classes Kubernetes takes the newer, so claims that got local-path would silently get this one.
        is_default="local-storage" in listed(flags, "disable"),
        offline=sum(node.name in spec.offline for node in vms),
    )
