"""Recover from lost quorum with one survivor, or from total loss with a snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from k3mesh.kube.client import Kube
from k3mesh.lifecycle.k3s import agents, labels, servers
from k3mesh.lifecycle.k3s.backups import snapshot_file
from k3mesh.lifecycle.k3s.bootstrap_data import BootstrapData
from k3mesh.lifecycle.k3s.control_plane import ControlPlane
from k3mesh.lifecycle.k3s.installer import Installer
from k3mesh.lifecycle.k3s.membership import Survey, proven_versions, refuse_bad_upgrade
from k3mesh.lifecycle.k3s.rotation import stored
from k3mesh.lifecycle.k3s.rotation.revoke import revoke
from k3mesh.lifecycle.lock import locked_fleet
from k3mesh.lifecycle.mesh import tunnels
from k3mesh.lifecycle.mesh.roster import read_roster
from k3mesh.node.k3s import control, etcd_log, reset
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.roster import Roster
from k3mesh.plan.upgrades import downgrade_fault
from k3mesh.remote import transfer
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import Failure, HostFailure, poll, progress
from k3mesh.render.k3s import UNITS
from k3mesh.spec.kubernetes_values import Version

_UNIT = UNITS["server"]
_UPLOAD = "/var/lib/k3mesh/snapshot-to-restore"
_RECONNECT_SECONDS = 120


@dataclass(frozen=True)
class Restoration:
    """What a restore would do, so that it can be shown before anything is done."""

    job: ClusterJob
    """With the hosts that do not answer treated as offline."""
    first: str
    others: list[str]
    with_data: list[str]
    lost: list[str]
    snapshot: Path | None
    data: BootstrapData | None = None
    """The snapshot's."""
    goes_back: bool = False
    """To a release that cannot read the present data."""
    resumes: bool = False
    """An earlier run has reset `first` and started it."""

    def describe(self) -> list[str]:
        last = "Every agent restarts, and Nodes that are not in the stack are deleted."
        lost = [f"{', '.join(self.lost)}: no answer, so shut out of the mesh until reinstalled."] if self.lost else []
        if rivals := [name for name in self.lost if name in self.job.balancers.balancers]:
            lost.append(f"Keep {', '.join(rivals)} powered off until then, or the endpoint may move there.")
        if self.resumes:
            going_on = f"The restore on {self.first} was cut short, and goes on: the other servers join it."
            return [going_on, *lost, last]
        source = f"the snapshot {self.snapshot.name}" if self.snapshot else "its own copy of the data"
        steps = [f"{self.first} becomes the only etcd member, with {source}. Any later write is lost."]
        if self.goes_back:
            steps.append(f"Every node goes back to {self.job.k3s.version}. The snapshot must not be a later release's.")
        if self.others:
            steps.append(f"{', '.join(self.others)}: the data is moved aside, and each joins anew.")
        return [*steps, *lost, last]


def choose_first(survey: Survey, named: str | None, has_snapshot: bool, committed: Mapping[str, int]) -> str:
    """`committed` says how far each survivor's data goes."""
    if survey.ready and not has_snapshot:
        raise Failure(
            f"etcd has a quorum ({', '.join(survey.ready)}), so there is nothing to recover: pulumi up replaces lost "
            "servers. To go back in time, give --snapshot."
        )
    able = [name for name in survey.planned if name in (survey.seen if has_snapshot else survey.with_data)]
    if not able:
        raise Failure(
            "No server of the stack answers. Replace them in the stack file and run pulumi up, which stops at the "
            "servers; then restore."
            if has_snapshot
            else "No server that answers has data. Give --snapshot FILE."
        )
    if named and named not in able:
        raise Failure(f"{named} cannot be restored on. Choose from: {', '.join(able)}.")
    return named or max(able, key=lambda name: committed.get(name, -1))


def prepare(job: ClusterJob, named: str | None, snapshot: Path | None) -> Restoration:
    data = snapshot_file.checked(snapshot, job.tokens.server_passwords, job.k3s) if snapshot else None
    if snapshot and data and data.ca_hash != job.tokens.ca_hash:
        why = "is another cluster's, with the same token but another CA. Build a new stack with restoreFrom."
        raise snapshot_file.refusal(snapshot, why)
    with Fleet(job.access) as fleet:
        job = job.without(_dead(fleet))
        survey = ControlPlane(fleet, job, read_roster(fleet, best_effort=True)).settled()
        unfinished = fleet.each(survey.seen, lambda name: fleet.call_within(LONG_SECONDS, name, reset.is_unfinished))
        committed = fleet.each(
            survey.with_data, lambda name: 0 if snapshot or survey.ready else fleet.call(name, etcd_log.committed)
        )
    refuse_bad_upgrade(survey, job.k3s.version, may_go_back=snapshot is not None)
    lost = [name for name in survey.addresses if name not in survey.seen]
    begun = None if snapshot else next((name for name in survey.ready if unfinished[name]), None)
    first = begun or choose_first(survey, named, snapshot is not None, committed)
    return Restoration(
        job=job,
        first=first,
        others=[name for name in survey.seen if name != first],
        with_data=survey.with_data,
        lost=[name for name in lost if not begun or name not in survey.members],
        snapshot=snapshot,
        data=data,
        goes_back=bool(downgrade_fault(proven_versions(survey), Version.parse(job.k3s.version))),
        resumes=bool(begun),
    )


def _dead(fleet: Fleet) -> list[str]:
    """Asked twice, since one dropped connection must not cost a server its data."""
    names = list(fleet.access.logins)
    for _ in range(2):
        for name in (names := fleet.silent(names)):
            fleet.leave(name)
    return names


def restore(plan: Restoration) -> list[str]:
    """Returns where the old data is. If it is cut short anywhere, it can be run again."""
    job, first = plan.job, plan.first
    with locked_fleet(job.access, "k3mesh restore") as fleet:
        roster = read_roster(fleet)
        control_plane = ControlPlane(fleet, job, roster)
        installer, kube = control_plane.installer, Kube(fleet, [first])
        moved = {} if plan.resumes else _reset_all(control_plane, plan)
        _shut_out(fleet, job, roster, plan.lost)
        start_alone(control_plane, first, kube, as_planned=bool(plan.snapshot))
        _forget_nodes(kube, plan, control_plane.survey())
        notes = servers.converge(control_plane)
        # Their caches may be newer than the data.
        agents.converge(installer, restart_all=True)
        # A snapshot from before a rotation has brought back what that revoked.
        notes += revoke(control_plane)
        labels.reconcile(kube, job.k3s)
        fleet.each([*plan.others, first], lambda name: fleet.call(name, reset.finish))
    return [*notes, *(f"{name}: its old data is in {folder}." for name, folder in moved.items() if folder)]


def start_alone(control_plane: ControlPlane, name: str, kube: Kube, *, as_planned: bool = True) -> None:
    installer = control_plane.installer
    stored.follow(control_plane, control_plane.glance())
    if as_planned:
        installer.apply(name, installer.joining(name))
    else:
        installer.fleet.call(name, control.start, unit=_UNIT)
    # Before its Node can be Ready, a rebuilt host's old password must go.
    kube.forget_password(name)
    installer.await_healthy(name, kube)


def send(installer: Installer, name: str, snapshot: Path) -> None:
    progress(name, "receiving the snapshot")
    with snapshot_file.unzipped(snapshot) as file:
        transfer.upload(installer.fleet, name, file, _UPLOAD)
    installer.stage(name)


def _reset_all(control_plane: ControlPlane, plan: Restoration) -> dict[str, str | None]:
    """Leaves every server stopped, and only the first with data. Returns where each one's old data is."""
    fleet, installer, first = control_plane.fleet, control_plane.installer, plan.first
    if plan.snapshot:
        send(installer, first, plan.snapshot)
    elif (survey := control_plane.glance()).ready:
        raise Failure("etcd has found its quorum again in the meantime, so nothing was changed.")
    else:
        stored.follow(control_plane, survey)
    if first not in plan.with_data:
        installer.apply(first, {"token": installer.tokens.server_password}, wake=False)
    # Until all that could make a second cluster is out of the way, no reboot may start either side.
    rivals = [name for name in plan.with_data if name != first]
    fleet.each([first, *plan.others], lambda name: fleet.call(name, control.stop, unit=_UNIT, for_good=name == first))
    fleet.each(rivals, lambda name: fleet.call(name, reset.set_tombstone, present=True))
    outcome = reset_etcd(installer, first, token_hex(8), plan.data)
    if not outcome["done"]:
        fleet.each(rivals, lambda name: fleet.call(name, reset.set_tombstone, present=False))
        fleet.each(plan.with_data, lambda name: fleet.call(name, control.start, unit=_UNIT))
        text = f"k3s did not reset etcd. The servers were started as they were. k3s said:\n{outcome['said']}"
        raise HostFailure(first, text)
    moved = fleet.each(plan.others, lambda name: fleet.call(name, control.set_database_aside, unit=_UNIT))
    return {first: outcome["copy"], **moved}


def reset_etcd(installer: Installer, first: str, attempt: str, data: BootstrapData | None) -> reset.Outcome:
    """`data` is that of the snapshot that was sent. A lost answer says nothing of the reset, so then we look."""
    fleet, snapshot = installer.fleet, _UPLOAD if data else None
    tokens = {"token": data.server_password, "agent-token": data.agent_password} if data else None
    progress(first, "resetting etcd")

    def look() -> reset.Outcome | HostFailure:
        fleet.leave(first)
        try:
            return fleet.call_within(LONG_SECONDS, first, reset.outcome, attempt)
        except HostFailure as failure:
            return failure

    try:
        return fleet.call_within(LONG_SECONDS, first, reset.perform, attempt, snapshot, installer.plan.version, tokens)
    except HostFailure as failure:
        progress(first, f"looking at how the reset went, after: {failure}")
    if isinstance(seen := poll(look, lambda seen: isinstance(seen, dict), _RECONNECT_SECONDS), HostFailure):
        raise Failure(
            f"It is not known whether {first} was reset, so all servers stay stopped, with their data. "
            f"Run this restore again once it answers. {seen}"
        )
    return seen


def _shut_out(fleet: Fleet, job: ClusterJob, roster: Roster, lost: list[str]) -> None:
    """If lost servers came back, they could have a quorum of their own behind the same address."""
    keys = [entry.public_key for name, entry in roster.entries.items() if name in lost]
    # A run that was cut short may have changed the roster, and not yet every host's peers.
    if keys or roster.shut_out:
        entries = {name: entry for name, entry in roster.entries.items() if name not in lost}
        tunnels.push(fleet, job.mesh, roster.next(entries=entries, shut_out=(*roster.shut_out, *keys)))


def _forget_nodes(kube: Kube, plan: Restoration, survey: Survey) -> None:
    """Deleting the Node of a server that has joined again would take it out of etcd."""
    planned = plan.job.k3s.nodes
    for name in (name for name in kube.nodes() if name not in survey.members):
        if name not in planned or planned[name].role == "server":
            kube.delete_node(name)
        elif plan.snapshot or plan.resumes:
            # The host may have been rebuilt since, with another password.
            kube.forget_password(name)
