"""The live servers, planned and departing: survey them, and take one out of etcd."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from k3mesh.kube.client import Kube
from k3mesh.lifecycle.k3s.installer import Installer, observe
from k3mesh.lifecycle.k3s.membership import Survey, refuse_split
from k3mesh.lifecycle.k3s.observed import EtcdMember, Observed
from k3mesh.node import steering
from k3mesh.node.k3s import control
from k3mesh.phases.jobs import K3sJob
from k3mesh.plan.balancers import API
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, poll, progress, wait_for
from k3mesh.render.haproxy import SOCKET
from k3mesh.render.k3s import UNITS

# Longer than an etcd election, during which every server looks unready.
_SETTLE_SECONDS = 30
_REMOVAL_SECONDS = 90
# k3s drops a learner that has made no progress for five minutes.
_STALLED_SECONDS = 360


class ControlPlane:
    def __init__(self, fleet: Fleet, job: K3sJob, roster: Roster) -> None:
        self.fleet, self._roster = fleet, roster
        self.installer = Installer(fleet, job)
        self.tokens = job.tokens
        """As planned. During a rotation the installer's are those that etcd has."""
        self._planned = job.k3s.named("server")
        self._addresses = {name: job.k3s.nodes[name].mesh_address for name in self._planned}
        self._addresses |= {name: entry.member.mesh_address for name, entry in roster.with_role("server").items()}

    def glance(self) -> Survey:
        def look(name: str) -> Observed:
            return self.installer.observe(name) if name in self._planned else observe(self.fleet, name, "server")

        departing = [name for name in self._addresses if name not in self._planned]
        seen, failures = self.fleet.attempt([*self.installer.online("server"), *departing], look)
        if ours := [failure for name, failure in failures.items() if name in self._planned]:
            raise Failure.of("A server did not answer:", ours)
        return Survey(self._planned, self._addresses, seen)

    def survey(self) -> Survey:
        survey = self.settled()
        refuse_split(survey)
        return survey

    def settled(self) -> Survey:
        return poll(self.glance, lambda survey: survey.is_settled, _SETTLE_SECONDS)

    def kube(self, survey: Survey, avoiding: str) -> Kube:
        """Through the ready servers other than the one about to be changed, unless it is the only one."""
        ready = sorted(survey.ready, key=lambda name: name not in survey.planned)
        return Kube(self.fleet, [name for name in ready if name != avoiding] or ready)

    @contextmanager
    def deprioritised(self, survey: Survey, name: str) -> Iterator[None]:
        """Meanwhile the balancers prefer the other servers. One that does not answer must not stop a repair."""
        online = [one for one, entry in self._roster.balancers.items() if not entry.member.offline]
        told = online if name in survey.ready and len(survey.ready) > 1 else []

        def tell(verb: Callable[[str, str, str], None]) -> None:
            self.fleet.attempt(told, lambda one: self.fleet.call_within(15, one, verb, SOCKET, API, name))

        tell(steering.deprioritise)
        try:
            yield
        finally:
            tell(steering.reinstate)

    def remove(self, survey: Survey, name: str) -> None:
        """The caller has checked the quorum. A voter leaves before it stops, or two would become none."""
        kube = self.kube(survey, avoiding=name)
        if name not in survey.voters:
            # A k3s that is still trying to join would add itself again.
            self._stop(survey, name)
            survey = self.survey()
        if (member := survey.members.get(name)) and member.name:
            progress(name, "leaving etcd")
            _ask_for_removal(kube, name, member)
            self._await_removal(kube, name, _REMOVAL_SECONDS)
        elif member:
            # It has no name for a Node to give, and a Node without one could never be deleted.
            progress(name, "never started: waiting up to five minutes for k3s to drop it from etcd")
            self._await_removal(kube, name, _STALLED_SECONDS)
        self._stop(survey, name)
        _release_nameless(kube, name)
        kube.delete_node(name)

    def _stop(self, survey: Survey, name: str) -> None:
        if name in survey.seen:
            self.fleet.call(name, control.stop, unit=UNITS["server"], for_good=True)

    def _await_removal(self, kube: Kube, name: str, seconds: int) -> None:
        def still_listed() -> str | None:
            seen = observe(self.fleet, kube.servers[0], "server")
            if seen.members is None:
                return f"{kube.servers[0]} is not ready"
            return "etcd still lists it" if self._addresses[name] in (m.address for m in seen.members) else None

        if seen := wait_for(still_listed, seconds):
            raise Failure(f"{name} is being removed, but after {seconds} s {seen}. Run pulumi up again.")


def _ask_for_removal(kube: Kube, name: str, member: EtcdMember) -> None:
    """k3s removes a member only through a Node that names it, and its kubelet may never have made one."""
    marks = {"node-name": member.name, "node-address": member.address, "remove": "true"}
    metadata = {
        "name": name,
        "labels": {"node-role.kubernetes.io/etcd": "true"},
        "annotations": {f"etcd.k3s.cattle.io/{key}": value for key, value in marks.items()},
    }
    if kube.request("POST", "/api/v1/nodes", {"metadata": metadata}, expect=[409])[0] == 409:
        kube.patch_node(name, {"metadata": metadata})


def _release_nameless(kube: Kube, name: str) -> None:
    """An older k3mesh made such a Node for a member that never started. k3s never takes its finalizer off."""
    metadata = (kube.node(name) or {}).get("metadata", {})
    if metadata.get("annotations", {}).get("etcd.k3s.cattle.io/node-name") == "":
        kube.request("DELETE", f"/api/v1/nodes/{name}", expect=[404])
        kube.patch_node(name, {"metadata": {"finalizers": None}})
