"""Take out whatever has left the plan: drain, leave etcd, delete the Node, clean the host, then drop the peer."""

from k3mesh.phases import balance, service_lb, traffic, tunnels
from k3mesh.phases.agents import batches
from k3mesh.phases.cleanup import clean
from k3mesh.phases.control_plane import ControlPlane
from k3mesh.phases.drain import cordon, drain
from k3mesh.phases.fleet import Fleet
from k3mesh.phases.jobs import ClusterJob
from k3mesh.phases.kube import Kube, Object, is_ready
from k3mesh.phases.membership import refuse_unsafe_removal
from k3mesh.phases.report import HostFailure, Outcome, progress
from k3mesh.phases.roster import Roster, read_roster
from k3mesh.render.k3s import UNITS
from k3mesh.spec.problems import abridge


def run(job: ClusterJob) -> Outcome:
    with Fleet(job.access) as fleet:
        before = read_roster(fleet)
        if not job.k3s.runs_service_lb:
            service_lb.sweep(Kube(fleet, job.online("server")))
        roster = before.settled(job.mesh)
        staying = {name: entry for name, entry in roster.entries.items() if name in job.mesh.members}
        departing = {name: entry.member.role for name, entry in roster.entries.items() if name not in staying}
        if not departing and not roster.pruning and roster == before:
            return Outcome()
        if roster != before:
            traffic.shift(fleet, job, before)
        _retire_nodes(fleet, job, roster, {name: role for name, role in departing.items() if role in UNITS})
        after = roster.next(entries=staying, pruning=True)
        balance.release(fleet, job, after, [name for name, role in departing.items() if role not in UNITS])
        notes = clean(fleet, departing)
        tunnels.push(fleet, job.mesh, after)
        tunnels.record(fleet, job.mesh, after.next(pruning=False))
    return Outcome(notes=tuple(notes))


def _retire_nodes(fleet: Fleet, job: ClusterJob, roster: Roster, roles: dict[str, str]) -> None:
    servers = ControlPlane(fleet, job, roster)
    kube = Kube(fleet, job.online("server"))
    # All at once, so that no pod moves to a node that is about to go as well.
    for name in roles:
        cordon(kube, name)

    def empty(name: str) -> None:
        # A node that has just died is still Ready, but would never confirm that its pods have ended.
        if is_ready(kube.node(name)) and not kube.kubelet_silence(name):
            if fleet.logins[name].provisioned:
                _refuse_losing_volumes(kube, name)
            drain(kube, name, job.k3s.drain_timeout)

    def retire_agent(name: str) -> None:
        empty(name)
        fleet.attempt([name], lambda name: fleet.call(name, "k3s.stop", unit=UNITS["agent"], for_good=True))
        kube.delete_node(name)
        progress(name, "has left the cluster")

    for batch in batches([name for name, role in roles.items() if role == "agent"], job.k3s.max_unavailable):
        fleet.each(batch, retire_agent)
    for name in (name for name, role in roles.items() if role == "server"):
        refuse_unsafe_removal(servers.survey(), name)
        empty(name)
        survey = servers.survey()
        refuse_unsafe_removal(survey, name)
        with servers.aside(survey, name):
            servers.remove(survey, name)
        progress(name, "has left the cluster")


def _refuse_losing_volumes(kube: Kube, name: str) -> None:
    if claims := local_claims(kube.items("/api/v1/persistentvolumes"), name):
        raise HostFailure(
            name,
            f"its disk holds the volumes of the claims {abridge(claims)}, which would be deleted with the VM. "
            "Move the data and delete the claims, or put the node back in the stack file.",
        )


def local_claims(volumes: list[Object], node: str) -> list[str]:
    only_here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    return [
        "{namespace}/{name}".format_map(volume["spec"]["claimRef"])
        for volume in volumes
        for term in volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [])
        if volume["status"].get("phase") == "Bound" and only_here in term.get("matchExpressions", [])
    ]
