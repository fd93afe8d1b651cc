"""The snapshots on the servers' disks."""

from pathlib import Path

from k3mesh.kube.client import Kube
from k3mesh.node.k3s import snapshots as files
from k3mesh.phases.jobs import K3sJob
from k3mesh.plan.record import Record
from k3mesh.remote import transfer
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import Failure, progress
from k3mesh.spec.problems import abridge


class Snapshot(Record):
    name: str
    server: str
    path: str
    size: int
    time: float


def save(fleet: Fleet, job: K3sJob, name: str) -> Snapshot:
    server = Kube(fleet, job.online("server")).ready_server()
    upload = bool(job.k3s.nodes[server].flags.get("etcd-s3"))
    saved = fleet.call_within(LONG_SECONDS, server, files.save, name=name, upload=upload)
    return Snapshot(server=server, **saved)


def listed(fleet: Fleet, job: K3sJob) -> list[Snapshot]:
    """Oldest first, from every server that answers."""
    found, failures = fleet.attempt(job.online("server"), lambda server: fleet.call(server, files.listed))
    if not found:
        raise Failure.of("No server answered:", failures.values())
    for server in failures:
        progress(server, "did not answer, so its snapshots are not listed")
    snapshots = [Snapshot(server=server, **file) for server in found for file in found[server]]
    return sorted(snapshots, key=lambda snapshot: snapshot.time)


def download(fleet: Fleet, job: K3sJob, name: str | None, output: Path | None) -> Path:
    """Without a name, the newest."""
    snapshots = listed(fleet, job)
    matches = [snapshot for snapshot in snapshots if name in (None, snapshot.name)]
    if not matches:
        there = abridge(snapshot.name for snapshot in reversed(snapshots)) or "none; make one with k3mesh snapshot save"
        raise Failure(f"No snapshot{f' is named {name}' if name else ''}. The servers have: {there}.")
    chosen = matches[-1]
    target = output / chosen.name if output and output.is_dir() else output or Path(chosen.name)
    if target.exists():
        raise Failure(f"{target} exists already. Name another file with --output.")
    transfer.fetch(fleet, chosen.server, chosen.path, target)
    return target
