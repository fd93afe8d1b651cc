"""Who is next and whether that is safe: pure functions of what the servers were seen to be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from k3mesh.lifecycle.k3s.observed import EtcdMember, Observed
from k3mesh.plan.upgrades import downgrade_fault, upgrade_fault
from k3mesh.remote.report import Failure
from k3mesh.spec.kubernetes_values import Version

RESTORE = "See k3mesh restore --help."


class Action(Enum):
    REVIVE = "start the servers that have data, and wait for a quorum"
    EVICT = "remove a member that is dead or has lost its data"
    SET_ASIDE = "move away the data of a server that is no longer a member"
    REPAIR = "bring a member that is not known to be healthy back"
    UPDATE = "restart a healthy member as planned"
    JOIN = "add a member"


@dataclass(frozen=True)
class Step:
    action: Action
    server: str = ""


@dataclass(frozen=True)
class Survey:
    planned: list[str]
    addresses: dict[str, str]
    """Of planned and departing servers."""
    seen: dict[str, Observed]
    """Without those that are offline or did not answer."""

    @property
    def ready(self) -> list[str]:
        return [name for name, seen in self.seen.items() if seen.ready and seen.members is not None]

    @property
    def with_data(self) -> list[str]:
        return [name for name, seen in self.seen.items() if seen.has_data and not seen.tombstone]

    @property
    def members(self) -> dict[str, EtcdMember]:
        """By node name; a member that k3mesh does not know goes by its address."""
        names = {address: name for name, address in self.addresses.items()}
        listed = self.seen[self.ready[0]].members if self.ready else None
        return {names.get(member.address, member.address): member for member in listed or ()}

    @property
    def voters(self) -> list[str]:
        return [name for name, member in self.members.items() if not member.is_learner]

    @property
    def down(self) -> list[str]:
        return [name for name in self.voters if name not in self.ready]

    @property
    def is_settled(self) -> bool:
        """The servers that run are ready, and agree on the members."""
        waking = [name for name in self.with_data if self.seen[name].active and name not in self.ready]
        return not waking and len({frozenset(self.seen[name].members or ()) for name in self.ready}) <= 1

    def up_without(self, server: str) -> int:
        return sum(name != server and name not in self.down for name in self.voters)

    def without(self, server: str) -> "Survey":
        """As it would be once that one has left etcd."""

        def after(seen: Observed) -> Observed:
            members = seen.members and tuple(one for one in seen.members if one.address != self.addresses[server])
            return seen.model_copy(update={"members": members})

        return replace(self, seen={name: after(seen) for name, seen in self.seen.items() if name != server})


def quorum(voters: int) -> int:
    return voters // 2 + 1


def bootstrap_server(survey: Survey) -> tuple[str, bool]:
    """The server to take the cluster's identity from, and whether it has to bootstrap the cluster first."""
    if with_data := [name for name, seen in survey.seen.items() if seen.has_data]:
        if len({survey.seen[name].ca_hash for name in with_data}) > 1:
            raise Failure(f"{', '.join(with_data)} hold the data of different clusters. Reinstall the wrong ones.")
        return min(with_data, key=lambda name: (name not in survey.planned, not survey.seen[name].ready)), False
    if unseen := [name for name in survey.addresses if name not in survey.seen]:
        raise Failure(
            f"{', '.join(unseen)} might already hold this cluster, so none was bootstrapped. "
            "The first pulumi up needs every server: bring them online."
        )
    # One that an interrupted run told to bootstrap may do so at any moment, so it must stay the only one.
    told = [name for name, seen in survey.seen.items() if seen.bootstrapping]
    if told and told[0] not in survey.planned:
        raise Failure(
            f"{told[0]} was told to bootstrap this cluster. Put it back in the stack file, or run pulumi destroy."
        )
    return (told or survey.planned)[0], True


def refuse_unsafe_restart(survey: Survey, server: str) -> None:
    # One or two members have no spare: their restart is a short outage that nothing could avoid.
    unavoidable = len(survey.voters) <= 2 and not survey.down
    if server in survey.voters and not unavoidable and survey.up_without(server) < quorum(len(survey.voters)):
        raise _quorum_at_risk(survey, f"Restarting {server}")


def refuse_unsafe_removal(survey: Survey, server: str) -> None:
    if server in survey.voters and survey.up_without(server) < quorum(len(survey.voters) - 1):
        raise _quorum_at_risk(survey, f"Removing {server}")


def refuse_unsafe_removals(survey: Survey, servers: Sequence[str]) -> None:
    """Each with those before it gone."""
    for server in servers:
        refuse_unsafe_removal(survey, server)
        survey = survey.without(server)


def _quorum_at_risk(survey: Survey, change: str) -> Failure:
    return Failure(
        f"{change} would cost etcd its quorum: of {len(survey.voters)} servers, {', '.join(survey.down) or 'none'} "
        "cannot be counted on, so it is refused. "
        "Bring them back or remove them from the stack file first, or revert the edit."
    )


def refuse_foreign_data(survey: Survey, ca_hash: str) -> None:
    if foreign := [name for name in survey.with_data if survey.seen[name].ca_hash not in (ca_hash, None)]:
        raise Failure(
            f"{', '.join(foreign)} holds another cluster's data: its CA is not this one's. "
            "Reinstall it and change its generation."
        )


def refuse_split(survey: Survey) -> None:
    for name in survey.ready:
        listed = {member.address for member in survey.seen[name].members or ()}
        if strangers := [other for other in survey.ready if survey.addresses[other] not in listed]:
            raise Failure(
                f"{name} and {', '.join(strangers)} are all ready but are not members of one etcd cluster, so nothing "
                "was changed. Power off those with the wrong data, reinstall them and change their generation."
            )


def proven_versions(survey: Survey) -> set[Version]:
    """A release counts only once a server has been healthy on it, so that a failed upgrade can be reverted."""
    versions = (seen.healthy_version for seen in survey.seen.values())
    return {Version.parse(version) for version in versions if version}


def version_fault(survey: Survey, version: str, *, may_go_back: bool = False) -> str | None:
    wanted, proven = Version.parse(version), proven_versions(survey)
    return (None if may_go_back else downgrade_fault(proven, wanted)) or upgrade_fault(proven, wanted)


def refuse_bad_upgrade(survey: Survey, version: str, *, may_go_back: bool = False) -> None:
    if fault := version_fault(survey, version, may_go_back=may_go_back):
        raise Failure(f"version: {fault} Nothing was restarted.")


def next_step(survey: Survey) -> Step | None:
    """None when the planned servers are all healthy members. Departing ones that are alive are left for `retire`."""
    if not survey.ready:
        return _without_quorum(survey)
    members = survey.members
    here = {name: survey.seen[name] for name in survey.planned if name in survey.seen}
    for name, member in members.items():
        rebuilt = name in here and name not in survey.with_data and bool(member.name)
        dead_and_leaving = name in survey.addresses and name not in survey.planned and name not in survey.ready
        if rebuilt or dead_and_leaving:
            refuse_unsafe_removal(survey, name)
            return Step(Action.EVICT, name)
    for name, seen in here.items():
        if name not in members and (seen.has_data or seen.tombstone):
            return Step(Action.SET_ASIDE, name)
    for name in (name for name in here if name in members and name in survey.with_data):
        if not here[name].ready or (here[name].unconfirmed and not here[name].stale):
            if here[name].active and not here[name].ready:
                refuse_unsafe_restart(survey, name)
            return Step(Action.REPAIR, name)
    for name in (name for name in here if name in survey.ready and here[name].stale):
        refuse_unsafe_restart(survey, name)
        return Step(Action.UPDATE, name)
    # An etcd learner comes first, since etcd admits one at a time.
    for name in sorted((name for name in here if name not in survey.with_data), key=lambda name: name not in members):
        if survey.down:
            raise Failure(
                f"{name} cannot join while {', '.join(survey.down)} is down: etcd refuses, to protect its quorum. "
                "Bring that back, or remove it from the stack file."
            )
        if stalled := [other for other, member in members.items() if member.is_learner and other != name]:
            raise Failure(
                f"{name} cannot join while {stalled[0]} is an etcd learner: etcd admits one at a time. "
                "k3s drops a stalled one within five minutes; then run pulumi up again."
            )
        return Step(Action.JOIN, name)
    return None


def _without_quorum(survey: Survey) -> Step:
    if survey.with_data:
        return Step(Action.REVIVE)
    unseen = [name for name in survey.addresses if name not in survey.seen]
    hope = f" Unless {', '.join(unseen)} can be brought back, restore" if unseen else " Restore"
    raise Failure(
        f"No server that answers has this cluster's data, and k3mesh never bootstraps a second cluster.{hope} "
        f"it from a snapshot. {RESTORE}"
    )
