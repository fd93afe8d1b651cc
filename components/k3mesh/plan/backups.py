"""Where snapshots are uploaded, and what it takes to build a cluster from one."""

import posixpath

from k3mesh.plan.credentials import Tokens
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.record import Record, Stored

LATEST = "latest"


class Bucket(Record):
    name: str
    access_key: str
    secret_key: str
    url: str | None = None
    """None is AWS."""
    region: str = "us-east-1"
    folder: str = ""
    session_token: str | None = None
    verify: bool = True
    lookup: str = "auto"

    def key(self, name: str) -> str:
        """As k3s joins them."""
        return posixpath.normpath(f"{self.folder}/{name}").lstrip("/")

    def __str__(self) -> str:
        return f"s3://{posixpath.join(self.name, self.folder.strip('/'))}".rstrip("/")


def bucket_of(plan: K3sPlan, tokens: Tokens) -> Bucket | None:
    flags = {key.removeprefix("etcd-s3-"): value for key, value in plan.bucket_flags().items()}
    if not flags:
        return None
    given = {
        "name": flags["bucket"],
        "access_key": tokens.s3_access_key or "",
        "secret_key": tokens.s3_secret_key or "",
        "url": flags.get("endpoint") and f"{'http' if flags.get('insecure') else 'https'}://{flags['endpoint']}",
        "region": flags.get("region"),
        "folder": flags.get("folder"),
        "session_token": flags.get("session-token"),
        "verify": not flags.get("skip-ssl-verify"),
        "lookup": flags.get("bucket-lookup-type"),
    }
    return Bucket.model_validate({field: value for field, value in given.items() if value is not None})


class RestoreSecrets(Stored):
    """The file that `k3mesh snapshot export-secrets` writes."""

    server_passwords: tuple[str, ...]
    bucket: Bucket | None = None
    fixed: dict[str, str] | None = None
    """The settings that the cluster was bootstrapped with, if k3mesh built it."""


class RestoreSource(Record):
    snapshot: str
    secrets: RestoreSecrets
    takes_volumes: bool = False
