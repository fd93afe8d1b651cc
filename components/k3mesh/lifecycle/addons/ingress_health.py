"""Green only once 80 and 443 answer: on each ingress node, through each balancer, and at the floating address."""

from collections.abc import Iterator
from itertools import chain

from k3mesh.kube.client import Kube, is_ready
from k3mesh.lifecycle.addons import traefik
from k3mesh.lifecycle.balancers.status import status
from k3mesh.lifecycle.cni import exposure
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node.network import web
from k3mesh.phases.jobs import IngressJob
from k3mesh.phases.outcomes import Outcome
from k3mesh.plan.ingress import PING
from k3mesh.plan.network.forwarding import Forward
from k3mesh.plan.network.stacking import listener
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, progress, wait_for
from k3mesh.render.packaged import revision
from k3mesh.spec.problems import abridge

_POD_SECONDS = 300
_ANSWER_SECONDS = 60


def run(fleet: Fleet, job: IngressJob) -> Outcome:
    ingress = job.ingress
    nodes = [name for name in ingress.nodes if name in job.access.logins]
    kube = Kube(fleet, job.online("server"))
    if ingress.controller == "own":
        # Or the Traefik that is being uninstalled would answer in the controller's place.
        traefik.await_removal(kube, nodes)
    if not job.insists and (reason := _too_early(fleet, kube, job)):
        return Outcome(notes=(f"Ports 80 and 443 were not tried, since {reason}. Later, run k3mesh doctor.",))
    if ingress.controller == "traefik":
        _await_pods(kube, job, nodes)
        _await_nodes(fleet, job, nodes)
        if job.k3s.cni.in_ebpf:
            exposure.prove_closed(fleet, job, nodes, "Host ports", PING)
    seconds = _POD_SECONDS if job.insists else _ANSWER_SECONDS
    if seen := wait_for(lambda: next(_silent_ways(fleet, job), None), seconds):
        raise Failure(f"After {seconds} s {seen} {_fix(kube, job)}")
    progress("ingress", f"answers on 80 and 443 at {ingress.address}")
    return Outcome(notes=tuple(_from_this_machine(job)))


def _too_early(fleet: Fleet, kube: Kube, job: IngressJob) -> str | None:
    """What the user installs comes after the cluster, so a first run cannot wait for it."""
    if job.k3s.own_cni and not any(map(is_ready, kube.nodes().values())):
        return "no CNI is installed yet"
    if job.ingress.controller == "own" and not kube.items("/apis/networking.k8s.io/v1/ingressclasses"):
        return "no ingress controller is installed yet" if any(_silent_ways(fleet, job)) else None
    return None


def _await_pods(kube: Kube, job: IngressJob, nodes: list[str]) -> None:
    """The deadline is for the next pod, since a rollout takes as long as there are nodes."""
    wanted, waiting = revision(job.ingress, job.k3s.version), dict.fromkeys(nodes, "")
    traefik.await_release(kube, wanted)

    def no_progress() -> str | None:
        states = traefik.lagging(kube, waiting, wanted)
        done = waiting.keys() - states.keys()
        for name in done:
            progress(name, "Traefik is ready")
            del waiting[name]
        waiting.update(states)
        return None if done else abridge(f"{name} has {state}" for name, state in states.items())

    while waiting:
        if seen := wait_for(no_progress, _POD_SECONDS):
            raise Failure(
                f"Traefik is not ready after {_POD_SECONDS} s: {seen}. Fix that, revert the edit, or leave the node "
                "out with ingress.pools."
            )


def _await_nodes(fleet: Fleet, job: IngressJob, nodes: list[str]) -> None:
    roster, names = read_roster(fleet), {job.k3s.nodes[name].mesh_address: name for name in nodes}

    def faults(asker: str) -> Iterator[str]:
        seen = status(fleet, job.balancers, roster, asker) if job.online_balancers else None
        for forward in job.ingress.forwards:
            proxied = forward.proxy_protocol and seen is not None
            for address, why in _ask(fleet, asker, list(names), forward, forward.node_port, proxied).items():
                yield f"{names[address]} does not answer {asker} on port {forward.node_port} ({why})"
            failing = [name for name in nodes if seen and name not in seen.up(f"{forward.name}_ready")]
            yield from (f"{name} fails the health check of {asker}" for name in failing)

    def first_faults() -> str | None:
        askers = job.online_balancers or job.online("server")[:1]
        return abridge(chain(*fleet.each(askers, lambda asker: list(faults(asker))).values())) or None

    if seen := wait_for(first_faults, _ANSWER_SECONDS):
        ours = "Remove what blocks that in the mesh, or delete Traefik's pod there, which writes its host ports anew"
        fix = "Turn on your CNI's support for host ports" if job.k3s.own_cni else ours
        raise Failure(f"Traefik runs, but after {_ANSWER_SECONDS} s {seen}. {fix}.")


def _ask(
    fleet: Fleet, asker: str, addresses: list[str], forward: Forward, port: int, proxied: bool = False
) -> dict[str, str]:
    distrust_400 = forward.proxy_protocol and not forward.check
    return fleet.call(asker, web.silences, addresses, port, forward.name == "https", proxied, distrust_400)


def _silent_ways(fleet: Fleet, job: IngressJob) -> Iterator[str]:
    """Each balancer by itself, so that a failover will work; then the floating address from a node that can use it."""
    ways = [(name, job.balancers.balancers[name], name in job.k3s.nodes) for name in job.online_balancers]
    ways += [(name, job.ingress.address, False) for name in job.endpoint_users[:1]]
    for asker, address, stacked in ways:
        for forward in job.ingress.forwards:
            port = listener(forward.port) if stacked else forward.port
            for why in _ask(fleet, asker, [address], forward, port).values():
                yield f"port {port} of {address} does not answer {asker} ({why})."


def _fix(kube: Kube, job: IngressJob) -> str:
    ingress = job.ingress
    if not job.balancers.balancers:
        return "Give your balancer what k3mesh plan lists. If it is only for the API, set ingress: unmanaged."
    if ingress.controller == "traefik":
        return "Let ports 80 and 443 through to the balancers."
    node_ports = [
        f"{service['metadata']['namespace']}/{service['metadata']['name']} has {port['port']} on {port['nodePort']}"
        for service in kube.items("/api/v1/services")
        for port in service["spec"].get("ports", [])
        if port["port"] in (80, 443) and "nodePort" in port
    ]
    return (
        f"The balancers forward to ports {ingress.http.node_port} and {ingress.https.node_port} of "
        f"{abridge(ingress.nodes)}, {'with' if ingress.http.proxy_protocol else 'without'} PROXY protocol. "
        "Set ingress.httpPort, httpsPort, pools and proxyProtocol to what your controller uses."
        + (f" Among the NodePorts, {abridge(node_ports)}." if node_ports else "")
    )


def _from_this_machine(job: IngressJob) -> Iterator[str]:
    """Not a failure: the operator may be somewhere that the cluster does not serve."""
    address = job.ingress.address
    for forward in () if job.over_ssh else job.ingress.forwards:
        if why := web.silence(address, forward.port, forward.name == "https", proxy_protocol=False):
            yield f"Port {forward.port} of {address} answers the cluster, but not this machine ({why})."
