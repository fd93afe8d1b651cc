"""When the bucket's settings or keys change, have each server upload a snapshot."""

from k3mesh.node.k3s import snapshots
from k3mesh.phases.jobs import K3sJob
from k3mesh.plan.record import digest
from k3mesh.remote.fleet import LONG_SECONDS, Fleet
from k3mesh.remote.report import progress


def run(fleet: Fleet, job: K3sJob) -> None:
    keys = job.tokens.s3_access_key or "", job.tokens.s3_secret_key or ""
    for name in job.online("server"):
        settings = digest(repr(job.k3s.bucket_flags(name)), *keys)
        if snapshot := fleet.call_within(LONG_SECONDS, name, snapshots.prove_upload, settings):
            progress(name, f"uploaded {snapshot['name']}")
