"""Charts that k3s's Helm controller installs, and what it needs for that."""

from collections.abc import Iterator, Sequence

from k3mesh.plan.flags import Flags
from k3mesh.plan.nodes import Node
from k3mesh.plan.record import Record
from k3mesh.spec import Problem

# Where the HelmChart objects and their jobs are.
HOME = "kube-system"


class Chart(Record):
    name: str
    """Of the chart, its HelmChart object and its release."""
    repo: str
    version: str
    namespace: str
    seconds: int
    """How long to wait for it."""
    leave_out: str
    """The edit that makes k3mesh leave it alone."""


def open_nodes(nodes: Sequence[Node]) -> list[Node]:
    """Those that take a pod without tolerations."""
    return [node for node in nodes if node.role != "balancer" and not node.repelling_taints]


def chart_problems(key: str, nodes: Sequence[Node], flags: Flags, *, over_ssh: bool) -> Iterator[Problem]:
    """Why the chart that the setting `key` asks for could not be installed."""
    if flags.get("disable-helm-controller"):
        yield Problem(key, "is installed by k3s's Helm controller. Remove it, or k3s.disable-helm-controller.")
    if any(node.repelling_taints for node in nodes) and not open_nodes(nodes):
        yield Problem(key, "is installed by a job that tolerates no taints, and every node has one. Add one without.")
    if over_ssh:
        yield Problem(
            key,
            "is installed through the Kubernetes API, which this machine is not expected to reach. "
            "Put your address in adminCidrs; if you do have a route to the API, set applyOverSsh: false.",
            rests_on=("adminCidrs", "applyOverSsh"),
        )
