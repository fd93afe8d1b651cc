"""What the bucket has of this cluster."""

from datetime import UTC, datetime

from k3mesh.diagnose.doctor.facts import Uploads
from k3mesh.lifecycle.k3s.backups.snapshots import newest_of_ours
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.backups import bucket_of
from k3mesh.remote.bucket import BucketClient, Refused
from k3mesh.remote.report import Failure

# In a folder that clusters share, each costs a request.
_LOOKED_AT = 200


def ask_bucket(job: ClusterJob, seconds: float) -> Uploads | None:
    if not (bucket := bucket_of(job.k3s, job.tokens)):
        return None
    try:
        client = BucketClient(bucket, seconds, attempts=1)
        newest = newest_of_ours(client, client.listed()[-_LOOKED_AT:], job.tokens.server_passwords)
    except Failure as failure:
        return Uploads(error=str(failure), refused=isinstance(failure, Refused))
    return Uploads(newest=datetime.fromtimestamp(newest.time, UTC) if newest else None)
