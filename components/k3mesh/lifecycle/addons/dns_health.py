"""Green only once every node resolves a name through the cluster's DNS."""

from k3mesh.kube.client import Kube, Object, is_ready
from k3mesh.kube.rollout import pod_trouble, pods
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node.network import pod_network
from k3mesh.phases.jobs import K3sJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.k3s import ClusterDns
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, progress, wait_for
from k3mesh.render.k3s import UNITS
from k3mesh.spec.problems import abridge

_POLICIES = "/apis/networking.k8s.io/v1/namespaces/kube-system/networkpolicies"
# Its image may have to be pulled.
_POD_SECONDS = 300
# Kubernetes takes up to a minute to forget the pod of a node that was removed while it was dead.
_ANSWER_SECONDS = 90
_QUERY_SECONDS = 2
FIX = (
    "See kubectl -n kube-system get pods -o wide -l k8s-app=kube-dns, and their logs. "
    "If they are ready, remove what keeps their nodes from forwarding to pods, or restart k3s on the node that fails."
)


def run(fleet: Fleet, job: K3sJob) -> Outcome | None:
    members = [entry.member for entry in read_roster(fleet).entries.values() if entry.member.role in UNITS]
    kube, dns = Kube(fleet, job.online("server")), job.k3s.dns
    _leave(kube, {member.name for member in members if member.offline})
    if dns is None or (job.k3s.own_cni and _no_pod_is_ready(kube)):
        return Outcome(notes=("The cluster's DNS was not tried, since it has no pod yet. Later, run k3mesh doctor.",))
    if seen := wait_for(lambda: _no_pod_is_ready(kube), _POD_SECONDS):
        raise Failure(f"CoreDNS has no ready pod after {_POD_SECONDS} s ({seen}), so no name resolves in the cluster.")
    # A policy may admit pods and not nodes, and we ask from nodes.
    guarded = bool(kube.items(_POLICIES))
    nodes = [member.name for member in members if not member.offline]
    if seen := _unresolved(fleet, nodes, dns, 0 if guarded else _ANSWER_SECONDS):
        fault = f"{dns.name} does not resolve at {dns.address} from {seen}."
        if guarded:
            return Outcome(notes=(f"{fault} A NetworkPolicy of kube-system may be why: try it from a pod.",))
        raise Failure(f"{fault} {FIX}")
    progress("DNS", "answers every node")
    return None


def _dns_pods(kube: Kube) -> list[Object]:
    listed = pods(kube, "kube-system", {"k8s-app": "kube-dns"})
    return [pod for pod in listed if "deletionTimestamp" not in pod["metadata"]]


def _leave(kube: Kube, offline: set[str]) -> None:
    """A pod on an offline node that runs after all stays ready, though newer nodes cannot reach it."""
    for pod in _dns_pods(kube) if offline else ():
        if pod["spec"].get("nodeName") in offline:
            kube.delete_pod("kube-system", pod["metadata"]["name"])


def _no_pod_is_ready(kube: Kube) -> str | None:
    listed = _dns_pods(kube)
    if any(map(is_ready, listed)):
        return None
    troubles = abridge(filter(None, map(pod_trouble, listed)), 3)
    return troubles or "see kubectl -n kube-system describe deployment coredns"


def _unresolved(fleet: Fleet, waiting: list[str], dns: ClusterDns, seconds: float) -> str | None:
    def ask(name: str) -> str | None:
        return fleet.call(name, pod_network.lookup_fault, dns.address, dns.name, _QUERY_SECONDS)

    def failing() -> str | None:
        faults = {name: fault for name, fault in fleet.each(waiting, ask).items() if fault}
        waiting[:] = faults
        return abridge(f"{name} ({fault})" for name, fault in faults.items()) or None

    return wait_for(failing, seconds)
