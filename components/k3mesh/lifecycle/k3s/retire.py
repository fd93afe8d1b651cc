"""Take out whatever has left the plan: drain, leave etcd, delete the Node, clean the host, then drop the peer."""

from k3mesh.kube.client import Kube
from k3mesh.kube.drain import cordon, drain, uncordon
from k3mesh.lifecycle.addons import service_lb
from k3mesh.lifecycle.balancers import traffic
from k3mesh.lifecycle.k3s import local_volumes
from k3mesh.lifecycle.k3s.agents import batches
from k3mesh.lifecycle.k3s.control_plane import ControlPlane
from k3mesh.lifecycle.k3s.membership import Survey, refuse_unsafe_removals
from k3mesh.lifecycle.mesh.prune import drop_departing, is_settled
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node.k3s import control
from k3mesh.phases.jobs import ClusterJob
from k3mesh.phases.outcomes import Retired
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, progress, status
from k3mesh.render.k3s import UNITS


def run(fleet: Fleet, job: ClusterJob) -> Retired:
    before, kube = read_roster(fleet), Kube(fleet, job.online("server"))
    if not job.k3s.ships("servicelb"):
        service_lb.sweep(kube)
    if is_settled(before, job.mesh):
        return Retired(kept=job.mesh.vm_ids)
    roster = before.settled(job.mesh)
    departing = {name: entry.member.role for name, entry in roster.entries.items() if name not in job.mesh.members}
    nodes = _Nodes(ControlPlane(fleet, job, roster), kube, departing)
    nodes.check()
    if roster != before:
        traffic.shift(fleet, job, before)
    nodes.retire()
    return Retired(notes=drop_departing(fleet, job.mesh, roster, job), kept=job.mesh.vm_ids)


class _Nodes:
    """The departing servers and agents."""

    def __init__(self, control_plane: ControlPlane, kube: Kube, roles: dict[str, str]) -> None:
        self._control_plane, self._kube = control_plane, kube
        self._fleet, self._plan = control_plane.fleet, control_plane.installer.plan
        self._agents = [name for name, role in roles.items() if role == "agent"]
        self._servers = [name for name, role in roles.items() if role == "server"]

    def check(self) -> None:
        """All that can be refused, before anything is done."""
        self._check_volumes()
        if self._servers:
            self._safe_survey(self._servers)

    def _check_volumes(self) -> None:
        vms = (name for name in (*self._agents, *self._servers) if self._fleet.logins[name].provisioned)
        local_volumes.refuse_losing(self._kube, [name for name in vms if name not in self._plan.discard_volumes])

    def _safe_survey(self, servers: list[str]) -> Survey:
        survey = self._control_plane.survey()
        try:
            refuse_unsafe_removals(survey, servers)
        except Failure:
            for name in servers:
                uncordon(self._kube, name)
            raise
        return survey

    def retire(self) -> None:
        # All at once, so that no pod moves to a node that is about to go as well.
        for name in (*self._agents, *self._servers):
            cordon(self._kube, name)
        # Until now a new volume could be put on them.
        self._check_volumes()
        status.expect((*self._agents, *self._servers))
        for batch in batches(self._agents, self._plan.max_unavailable):
            self._fleet.each(batch, status.counting(self._retire_agent))
        for index, name in enumerate(self._servers):
            self._drain(name)
            # The drain may have taken minutes.
            survey = self._safe_survey(self._servers[index:])
            with self._control_plane.deprioritised(survey, name):
                self._control_plane.remove(survey, name)
            progress(name, "has left the cluster")
            status.done(name)

    def _drain(self, name: str) -> None:
        if self._kube.node(name):
            drain(self._kube, name, self._plan.drain_timeout, host_answers=self._fleet.answers(name))

    def _retire_agent(self, name: str) -> None:
        self._drain(name)
        self._fleet.attempt([name], lambda name: self._fleet.call(name, control.stop, UNITS["agent"], for_good=True))
        self._kube.delete_node(name)
        progress(name, "has left the cluster")
