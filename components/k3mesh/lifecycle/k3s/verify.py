"""Green means it works: try every path that users need."""

from k3mesh.kube.client import Kube, is_up
from k3mesh.lifecycle.balancers.status import await_active, await_backends
from k3mesh.lifecycle.cni import cilium_pods, exposure, pod_network
from k3mesh.lifecycle.k3s.installer import observe
from k3mesh.lifecycle.k3s.joining import unreachable_server, working_join_url
from k3mesh.lifecycle.k3s.observed import expiry
from k3mesh.lifecycle.mesh import tunnels
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node.k3s import api, record
from k3mesh.node.network import probe
from k3mesh.phases.jobs import ClusterJob
from k3mesh.phases.outcomes import Verified
from k3mesh.plan.addons import AddonPlan
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.network.endpoint import API_PORT
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, HostFailure, poll, progress, wait_for
from k3mesh.render.packaged import COREDNS
from k3mesh.spec.problems import abridge

# Tunnels and health checks need a moment after a restart.
_SETTLE_SECONDS = 40
_FIRST_CONTACT_SECONDS = 10
OFFLINE_BUT_RUNNING = (
    "It is listed in offline, but answers in the mesh. It learns of no new host, so those cannot reach what runs on it."
)
OFFLINE_FIX = (
    "Take it out of offline, or with allowOffline change reconcile, and run pulumi up; or power it off, after "
    "kubectl drain if it has pods."
)


def run(fleet: Fleet, job: ClusterJob) -> Verified:
    servers, nodes = job.online("server"), job.online("server", "agent")
    tunnels.prove(fleet, job.resolved_mesh)
    progress("mesh", "every pair exchanges full-size packets")
    kube = Kube(fleet, servers)
    _nodes_are_ready(kube, nodes, job.k3s.own_cni)
    _pod_network_works(fleet, kube, nodes, job.k3s)
    untried = exposure.prove_node_ports_closed(fleet, job, kube, nodes) if job.k3s.cni.in_ebpf else None
    roster, balancers = read_roster(fleet), job.online_balancers
    fleet.each(balancers, lambda name: await_backends(fleet, job.balancers, roster, name, servers))
    await_active(fleet, job.balancers, roster, balancers)
    seen = fleet.each(nodes, lambda name: observe(fleet, name, job.k3s.nodes[name].role))
    fleet.each(servers, lambda name: _certificate_has_names(fleet, job, name, seen[name].authority or ""))
    fleet.each(servers, lambda name: _kubelets_answer(fleet, job, name, nodes))
    fleet.each(nodes, lambda name: working_join_url(fleet, name, job.k3s.nodes[name].join_urls, job.tokens))
    progress("endpoint", "every node verifies TLS at its join address")
    _packaged_parts_exist(kube, job.addons)
    copy = job.for_servers().to_json() if job.mesh.ssh_keys else None
    fleet.each(servers, lambda name: fleet.call(name, record.keep, copy))
    notes = (*filter(None, [untried]), *_offline_but_running(fleet, job))
    first_expiry = min(expiry(certificate) for node in seen.values() for certificate in node.certificates)
    return Verified(first_expiry=first_expiry, notes=(*notes, *_from_this_machine(job)))


def _pod_network_works(fleet: Fleet, kube: Kube, nodes: list[str], plan: K3sPlan) -> None:
    if plan.cni.by_chart:
        cilium_pods.await_pods(kube, nodes)
    if plan.pod_mtu:
        pod_network.prove(fleet, kube, nodes, plan.cni, plan.pod_mtu)
        progress("pod network", "every pair of nodes exchanges full-size packets")


def _offline_but_running(fleet: Fleet, job: ClusterJob) -> list[str]:
    names = {job.mesh.members[name].mesh_address: name for name in job.mesh.offline}
    answered = fleet.call(job.online("server")[0], probe.echo, addresses=list(names), size=64, seconds=1)
    return [f"{names[address]}: {OFFLINE_BUT_RUNNING} {OFFLINE_FIX}" for address in answered]


def _nodes_are_ready(kube: Kube, nodes: list[str], own_cni: bool) -> None:
    def not_ready() -> str | None:
        registered = kube.nodes()
        return abridge(name for name in nodes if not is_up(registered.get(name), own_cni)) or None

    if names := wait_for(not_ready, _SETTLE_SECONDS):
        raise Failure(
            f"Not Ready after {_SETTLE_SECONDS} s: {names}. Change reconcile to repair, or list it in offline."
        )


def _packaged_parts_exist(kube: Kube, addons: AddonPlan) -> None:
    """k3s makes them a moment after its first start, and they are about to be patched."""
    paths = [*(["/apis/helm.cattle.io/v1"] if addons.charts else []), *([COREDNS] if addons.dns_replicas else [])]
    if missing := wait_for(lambda: next((path for path in paths if kube.get(path) is None), None), _SETTLE_SECONDS):
        raise Failure(
            f"After {_SETTLE_SECONDS} s the API has no {missing}, which k3s ships. "
            "If you removed it on purpose, list it in k3s.disable; otherwise restart k3s on a server."
        )


def _certificate_has_names(fleet: Fleet, job: ClusterJob, server: str, authority: str) -> None:
    def missing() -> str | None:
        address, names = job.k3s.nodes[server].mesh_address, job.k3s.endpoint.sans
        return ", ".join(fleet.call(server, probe.missing_names, address, API_PORT, authority, names)) or None

    if names := wait_for(missing, 10):
        raise HostFailure(
            server,
            f"its certificate lacks {names}, so clients could not verify it there. Remove any file of your own in "
            "/etc/rancher/k3s/config.yaml.d that sets tls-san, restart k3s there, and run pulumi up.",
        )


def _kubelets_answer(fleet: Fleet, job: ClusterJob, server: str, nodes: list[str]) -> None:
    """Ready nodes prove nothing: each needs its own tunnel to each server for logs and exec."""
    waiting = list(nodes)

    def silent() -> str | None:
        reasons = fleet.call(server, api.silent_kubelets, nodes=waiting)
        waiting[:] = reasons
        address = job.k3s.nodes[server].mesh_address
        return "\n".join(f"{node}: {unreachable_server(server, address, why)}" for node, why in reasons.items()) or None

    if faults := wait_for(silent, _SETTLE_SECONDS):
        raise Failure(faults)
    progress(server, "reaches every kubelet")


def _from_this_machine(job: ClusterJob) -> tuple[str, ...]:
    """An operator who comes through a jump host need not reach the API, unless Pulumi is about to use it."""
    url = job.k3s.endpoint.url
    seconds = _FIRST_CONTACT_SECONDS if job.addons.needs_api else 0
    fault = poll(lambda: probe.join_url(url, job.tokens.ca_hash), lambda fault: not fault, seconds)
    if fault and fault["kind"] == "certificate":
        raise Failure(f"The certificate at {url} is not valid for that address: {fault['detail']}")
    if fault and job.addons.needs_api:
        raise Failure(
            f"The cluster works, but this machine cannot use {url} ({fault['detail']}) to set up what runs in it. "
            "Give this machine a route and a place in adminCidrs, or set applyOverSsh: true."
        )
    note = "This machine cannot use {} ({detail}). kubectl needs a route, and a place in adminCidrs."
    return (note.format(url, **fault),) if fault else ()
