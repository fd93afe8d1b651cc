"""The servers' steps, from the phases' own decisions, on a cluster where all but the offline hosts are healthy."""

from collections.abc import Iterator

from k3mesh.forecast.change import Change, Quorum, Step
from k3mesh.forecast.duration import DRAIN_SECONDS, RESTART_SECONDS
from k3mesh.forecast.rendered import restart_reasons
from k3mesh.lifecycle.k3s import membership
from k3mesh.lifecycle.k3s.membership import Action, Survey
from k3mesh.lifecycle.k3s.observed import EtcdMember, Observed
from k3mesh.remote.report import Failure


class ImaginedServers:
    """Its steps raise a Failure where `pulumi up` would stop."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self._members = [name for name, was in change.old.items() if was.role == "server"]
        staying = [name for name in change.staying("server") if name in self._members]
        self._running = {*staying, *(name for name in change.departing("server") if not change.old[name].offline)}
        self._blank = {*change.arriving("server"), *change.rebuilt("server")}
        self._stale = {name: why for name in staying if (why := restart_reasons(change.before, change.after, name))}

    def survey(self) -> Survey:
        hosts = (*self._change.old.values(), *self._change.new.values())
        addresses = {host.name: host.mesh_address for host in hosts if host.role == "server"}
        members = tuple(EtcdMember(name=name, peerURLs=(f"https://{addresses[name]}",)) for name in self._members)
        healthy = Observed(
            active=True, ready=True, has_data=True, members=members, healthy_version=self._change.before.k3s.version
        )
        seen = {name: healthy.model_copy(update={"stale": name in self._stale}) for name in sorted(self._running)}
        return Survey(self._change.after.k3s.named("server"), addresses, seen | dict.fromkeys(self._blank, Observed()))

    def _quorum(self, without: str = "") -> Quorum:
        return Quorum(len(self._running - {without}), len(self._members))

    def _admit(self, name: str) -> Quorum:
        self._blank.remove(name)
        self._running.add(name)
        self._members.append(name)
        return self._quorum()

    def _drop(self, name: str) -> Quorum:
        self._running.discard(name)
        self._members.remove(name)
        return self._quorum()

    def converge(self) -> Iterator[Step]:
        change = self._change
        if change.bootstrapping:
            first, _ = membership.bootstrap_server(self.survey())
            yield Step("found", (first,), "k3s", change.after.k3s.version, self._admit(first))
        if not (now := self._quorum()).holds:
            raise Failure(
                f"only {now.up} of etcd's {now.members} members would be running, which is no quorum. "
                f"Bring the others back with their data. If they are lost, restore. {membership.RESTORE}"
            )
        while step := membership.next_step(self.survey()):
            name = step.server
            if step.action is Action.UPDATE:
                why = ", ".join(self._stale.pop(name))
                yield Step("restart", (name,), "k3s", why, self._quorum(without=name), RESTART_SECONDS)
            elif step.action is Action.EVICT:
                why = "it was reinstalled" if name in change.new else "it is offline"
                yield Step("evict", (name,), "etcd member", why, self._drop(name))
            else:
                yield Step("rebuild" if name in change.old else "join", (name,), "k3s", "", self._admit(name))

    def retire(self) -> Iterator[Step]:
        for name in self._change.departing("server"):
            if name not in self._members:
                yield Step("remove", (name,), "k3s", "it is offline, so it is not drained")
                continue
            membership.refuse_unsafe_removal(self.survey(), name)
            yield Step("drain", (name,), "pods", seconds=DRAIN_SECONDS)
            yield Step("remove", (name,), "k3s", "it leaves etcd first", self._drop(name))
