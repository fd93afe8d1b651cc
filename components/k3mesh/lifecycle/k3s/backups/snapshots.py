"""The snapshots on the servers' disks and in the bucket."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from k3mesh.kube.client import Kube
from k3mesh.node.k3s import snapshots as files
from k3mesh.phases.jobs import K3sJob
from k3mesh.plan.backups import LATEST, Bucket, bucket_of
from k3mesh.plan.credentials import token_hash
from k3mesh.plan.record import Record
from k3mesh.remote import transfer
from k3mesh.remote.bucket import BucketClient, Item
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import Failure, progress
from k3mesh.spec.problems import abridge


class Snapshot(Record):
    name: str
    server: str
    """`s3` for the bucket, as k3s has it."""
    path: str
    size: int
    time: float

    @property
    def in_bucket(self) -> bool:
        return self.path.startswith("s3://")


def save(fleet: Fleet, job: K3sJob, name: str) -> Snapshot:
    server = Kube(fleet, job.online("server")).ready_server()
    saved = fleet.call_within(LONG_SECONDS, server, files.save, name=name, upload=bool(job.k3s.bucket_flags(server)))
    return Snapshot(server=server, **saved)


def newest_of_ours(client: BucketClient, items: Sequence[Item], passwords: Iterable[str]) -> Item | None:
    """Clusters may share a folder. Refuses if ours has gone on under a token that is not among the `passwords`."""
    hashes, unopened = set(map(token_hash, passwords)), dict[str | None, str]()
    for item in reversed(items):
        origin = client.origin(item.name)
        if origin.token_hash and origin.token_hash not in hashes:
            unopened.setdefault(origin.cluster, item.name)
        elif origin.cluster and origin.cluster in unopened:
            raise Failure(
                f"{unopened[origin.cluster]} is this cluster's latest snapshot, but has a later server token. "
                f"Export the secrets again, or name {item.name}, which is the last that these open."
            )
        else:
            return item
    return None


class Snapshots:
    def __init__(self, fleet: Fleet, servers: Sequence[str], bucket: Bucket | None, passwords: Sequence[str]) -> None:
        self._fleet, self._passwords = fleet, passwords
        found, failures = fleet.attempt(servers, lambda server: fleet.call(server, files.listed))
        self._on_disks = [Snapshot(server=server, **file) for server in found for file in found[server]]
        self._items: list[Item] = []
        self.unseen = {
            name: f"did not answer, so its snapshots are not listed: {why.text}" for name, why in failures.items()
        }
        try:
            if bucket:
                self._client = BucketClient(bucket)
                self._items = self._client.listed()
        except Failure as failure:
            self.unseen["the bucket"] = f"its snapshots are not listed: {failure}"
        if len(self.unseen) == len(servers) + bool(bucket):
            raise Failure.of("No snapshot could be listed:", map(": ".join, self.unseen.items()))
        for place, why in self.unseen.items():
            progress(place, why)

    @staticmethod
    def of(fleet: Fleet, job: K3sJob) -> "Snapshots":
        return Snapshots(fleet, job.online("server"), bucket_of(job.k3s, job.tokens), job.tokens.server_passwords)

    def _uploaded(self, item: Item) -> Snapshot:
        return Snapshot(server="s3", path=f"{self._client.bucket}/{item.name}", **item._asdict())

    def listed(self) -> list[Snapshot]:
        """Oldest first."""
        return sorted([*self._on_disks, *map(self._uploaded, self._items)], key=lambda snapshot: snapshot.time)

    def copies(self, name: str) -> list[Snapshot]:
        """Those on disks come first."""
        wanted: str | None = name
        if name == LATEST:
            item = newest_of_ours(self._client, self._items, self._passwords) if self._items else None
            candidates = [*self._on_disks, *([self._uploaded(item)] if item else [])]
            wanted = max(candidates, key=lambda snapshot: snapshot.time).name if candidates else None
        if found := sorted((one for one in self.listed() if one.name == wanted), key=lambda one: one.in_bucket):
            return found
        there = abridge(dict.fromkeys(one.name for one in reversed(self.listed())))
        lack = "of this cluster was found" if name == LATEST else f"is named {name}"
        raise Failure(f"No snapshot {lack}. There are: {there or 'none; make one with k3mesh snapshot save'}.")

    def download(self, snapshot: Snapshot, target: Path) -> None:
        with transfer.private_file(target) as file:
            if snapshot.in_bucket:
                self._client.download(snapshot.name, file)
            else:
                transfer.fetch(self._fleet, snapshot.server, snapshot.path, file)

    def delete(self, snapshot: Snapshot) -> None:
        if snapshot.in_bucket:
            self._client.delete(snapshot.name)
        else:
            self._fleet.call(snapshot.server, files.delete, name=snapshot.name)

    @contextmanager
    def borrowed(self, name: str) -> Iterator[Path]:
        """A copy on this machine, for now."""
        chosen = self.copies(name)[0]
        progress(chosen.server, f"fetching {chosen.name}")
        with tempfile.TemporaryDirectory() as folder:
            self.download(chosen, path := Path(folder, chosen.name))
            yield path
