"""Recover from lost quorum with one survivor, or from total loss with a snapshot."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from k3mesh.phases import agents, labels, servers, transfer, tunnels
from k3mesh.phases.control_plane import ControlPlane
from k3mesh.phases.fleet import LONG_SECONDS, Fleet
from k3mesh.phases.jobs import ClusterJob
from k3mesh.phases.kube import Kube
from k3mesh.phases.membership import Survey, refuse_bad_upgrade
from k3mesh.phases.report import Failure, HostFailure, progress
from k3mesh.phases.roster import Roster, read_roster
from k3mesh.render.k3s import UNITS

_UNIT = UNITS["server"]
_UPLOAD = "/var/lib/k3mesh/snapshot-to-restore"


@dataclass(frozen=True)
class Restoration:
    """What a restore would do, so that it can be shown before anything is done."""

    job: ClusterJob
    """With the hosts that do not answer treated as offline."""
    first: str
    others: list[str]
    holders: list[str]
    """Those that have data."""
    lost: list[str]
    snapshot: Path | None

    def describe(self) -> list[str]:
        source = f"the snapshot {self.snapshot}" if self.snapshot else "its own copy of the data"
        steps = [f"{self.first} becomes the only etcd member, with {source}. Any later write is lost."]
        if self.others:
            steps.append(f"{', '.join(self.others)}: the data is moved aside, and each joins anew.")
        if self.lost:
            steps.append(f"{', '.join(self.lost)}: no answer, so shut out of the mesh until reinstalled.")
        return [*steps, "Every agent restarts, and Nodes that are not in the stack are deleted."]


def choose_first(survey: Survey, named: str | None, has_snapshot: bool) -> str:
    if survey.ready and not has_snapshot:
        raise Failure(
            f"etcd has a quorum ({', '.join(survey.ready)}), so there is nothing to recover: pulumi up replaces lost "
            "servers. To go back in time, give --snapshot."
        )
    able = [name for name in survey.planned if name in (survey.seen if has_snapshot else survey.holders)]
    if not able:
        raise Failure(
            "No server of the stack answers. Replace them in the stack file and run pulumi up, which stops at the "
            "servers; then restore."
            if has_snapshot
            else "No server that answers has data. Give --snapshot FILE."
        )
    if named and named not in able:
        raise Failure(f"{named} cannot be restored on. Choose from: {', '.join(able)}.")
    return named or able[0]


def prepare(job: ClusterJob, named: str | None, snapshot: Path | None) -> Restoration:
    with Fleet(job.access) as fleet:
        _, dead = fleet.attempt(job.access.logins, lambda name: fleet.call(name, "facts.clock"))
        job = job.without(dead)
        survey = ControlPlane(fleet, job, read_roster(fleet, best_effort=True)).settled()
    refuse_bad_upgrade(survey, job.k3s.version)
    first = choose_first(survey, named, snapshot is not None)
    lost = [name for name in survey.addresses if name not in survey.seen]
    return Restoration(job, first, [name for name in survey.seen if name != first], survey.holders, lost, snapshot)


def restore(plan: Restoration) -> list[str]:
    """Returns where the old data is."""
    job, first = plan.job, plan.first
    with Fleet(job.access) as fleet:
        roster = read_roster(fleet)
        control_plane = ControlPlane(fleet, job, roster)
        installer = control_plane.installer
        moved = {first: _reset(control_plane, plan)}
        moved |= fleet.each(plan.others, lambda name: fleet.call(name, "k3s.set_database_aside", unit=_UNIT))
        _shut_out(fleet, job, roster, plan.lost)

        fleet.call(first, "k3s.start", unit=_UNIT)
        kube = Kube(fleet, [first])
        _forget_nodes(kube, plan)
        installer.await_healthy(first, kube)
        notes = servers.converge(control_plane)
        # Their caches may be newer than the data.
        agents.converge(installer, restart_all=True)
        labels.reconcile(kube, job.k3s)
    return [*notes, *(f"{name}: its old data is in {folder}." for name, folder in moved.items() if folder)]


def _reset(control_plane: ControlPlane, plan: Restoration) -> str | None:
    fleet, installer, first = control_plane.fleet, control_plane.installer, plan.first
    if plan.snapshot:
        progress(first, "receiving the snapshot")
        with _unzipped(plan.snapshot) as snapshot:
            transfer.upload(fleet, first, snapshot, _UPLOAD)
    if first not in plan.holders:
        installer.stage(first)
        installer.apply(first, {"token": installer.tokens.server_password}, wake=False)
    # If this run is cut short, the old members must not come back as a second cluster.
    rivals = [name for name in plan.holders if name != first]
    fleet.each([first, *plan.others], lambda name: fleet.call(name, "k3s.stop", unit=_UNIT, for_good=False))
    fleet.each(rivals, lambda name: fleet.call(name, "snapshots.condemn", condemned=True))
    progress(first, "resetting etcd")
    try:
        copy = fleet.call(first, "snapshots.reset", within=LONG_SECONDS, snapshot=_UPLOAD if plan.snapshot else None)
    except HostFailure as failure:
        fleet.attempt(rivals, lambda name: fleet.call(name, "snapshots.condemn", condemned=False))
        fleet.attempt(plan.holders, lambda name: fleet.call(name, "k3s.start", unit=_UNIT))
        raise Failure(f"{failure}\nA snapshot must be this cluster's. The servers were started as they were.") from None
    return str(copy) if copy else None


@contextmanager
def _unzipped(snapshot: Path) -> Iterator[Path]:
    """With etcd-snapshot-compress, a snapshot is a zip archive of one file."""
    if snapshot.suffix != ".zip":
        yield snapshot
        return
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(snapshot, folder)
        yield next(path for path in Path(folder).rglob("*") if path.is_file())


def _shut_out(fleet: Fleet, job: ClusterJob, roster: Roster, lost: list[str]) -> None:
    """If lost servers came back, they could have a quorum of their own behind the same address."""
    if keys := [entry.public_key for name, entry in roster.entries.items() if name in lost]:
        entries = {name: entry for name, entry in roster.entries.items() if name not in lost}
        tunnels.push(fleet, job.mesh, roster.next(entries=entries, shut_out=(*roster.shut_out, *keys)))


def _forget_nodes(kube: Kube, plan: Restoration) -> None:
    planned = plan.job.k3s.nodes
    for name in kube.nodes():
        if name not in planned or (planned[name].role == "server" and name != plan.first):
            kube.delete_node(name)
        elif plan.snapshot:
            # The host may have been rebuilt since, with another password.
            kube.forget_password(name)
