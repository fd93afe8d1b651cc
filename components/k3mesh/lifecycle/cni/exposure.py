"""Prove that what Cilium serves in eBPF, where nftables has no say, answers on the mesh and nowhere else."""

import math
from collections.abc import Iterator, Sequence

from k3mesh.kube.client import Kube, message
from k3mesh.lifecycle.cni.cilium_pods import AGENT
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node.network import exposure
from k3mesh.phases.jobs import K3sJob
from k3mesh.plan.charts.chart import HOME
from k3mesh.plan.mesh import INTERFACE, Member
from k3mesh.plan.network.forwarding import PlainCheck
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, progress, wait_for
from k3mesh.render.packaged import OURS
from k3mesh.spec.problems import abridge

_SERVICES, _NAME = f"/api/v1/namespaces/{HOME}/services", "k3mesh-node-port-check"
# Each agent's health check, which gives nothing away if it does turn out to be open.
_HEALTH = PlainCheck(port=4240, path="/hello")
_SETTLE_SECONDS = 60
_BY_A_POLICY = (400, 403, 422)


def prove_node_ports_closed(fleet: Fleet, job: K3sJob, kube: Kube, nodes: Sequence[str]) -> str | None:
    """Returns a note if it could not be tried."""
    # Not with the traffic policy Local: what is bound for the node itself goes on through nftables, and is dropped.
    spec = {"type": "NodePort", "selector": AGENT, "ports": [{"port": _HEALTH.port}]}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": _NAME, "labels": OURS}, "spec": spec}
    # An interrupted run may have left it.
    kube.request("DELETE", f"{_SERVICES}/{_NAME}", expect=[404])
    status, made = kube.request("POST", _SERVICES, service, expect=_BY_A_POLICY)
    if status in _BY_A_POLICY:
        return f"NodePorts were not tried from outside, since no such Service may be made in {HOME}: {message(made)}"
    port = made["spec"]["ports"][0]["nodePort"]
    # Each connection goes to any node's agent, so one of these leaves the node but for one time in a thousand.
    tries = math.ceil(math.log(1000, max(2, len(nodes))))
    try:
        prove_closed(fleet, job, nodes, "NodePorts", _HEALTH.model_copy(update={"port": port}), tries)
    finally:
        kube.request("DELETE", f"{_SERVICES}/{_NAME}", expect=[404])
    return None


def prove_closed(fleet: Fleet, job: K3sJob, nodes: Sequence[str], what: str, check: PlainCheck, tries: int = 1) -> None:
    """`check` is served on each of `nodes`."""
    members = {name: entry.member for name, entry in read_roster(fleet).entries.items() if name in job.access.logins}
    # Balancers first: a node's Cilium would answer some of these itself.
    witnesses = sorted(members, key=lambda name: (name in job.k3s.nodes, members[name].nat))[:2]
    waiting = list(nodes)

    def silent() -> str | None:
        addresses = [members[name].mesh_address for name in waiting]
        served = fleet.call(witnesses[0], exposure.answering, addresses, check.port, check.path)
        waiting[:] = [name for name in waiting if members[name].mesh_address not in served]
        return abridge(waiting) or None

    # Or silence from outside would prove nothing.
    if names := wait_for(silent, _SETTLE_SECONDS):
        raise Failure(
            f"After {_SETTLE_SECONDS} s {what} do not answer inside the mesh on {names} (port {check.port}). "
            "See the log of Cilium's agent there, and any policy of yours for hosts."
        )
    if seen := abridge(_openings(fleet, [members[name] for name in nodes], witnesses, check, tries)):
        raise Failure(
            f"{what} are open outside the mesh: {seen}. Cilium must have only {INTERFACE} among its devices. "
            "Remove the HelmChartConfig or CiliumNodeConfig that adds others, and change reconcile."
        )
    progress(what, "answer on the mesh, and not from outside")


def _openings(
    fleet: Fleet, members: list[Member], witnesses: list[str], check: PlainCheck, tries: int
) -> Iterator[str]:
    """Also from other hosts, since a provider's firewall may hide an open port from this machine."""
    names = {address: one.name for one in members for address in one.addresses}
    asked = list(names) * tries, check.port, check.path
    found = fleet.each(witnesses, lambda name: fleet.call(name, exposure.open_elsewhere, *asked))
    for witness, addresses in {"this machine": exposure.open_elsewhere(*asked), **found}.items():
        yield from (f"port {check.port} of {names[address]} answers {witness} at {address}" for address in addresses)
