"""Backup targets that are no bucket, by the rules of k3s's S3 client."""

import re
from collections.abc import Iterator

from k3mesh.plan.validation.findings import Caution, Finding
from k3mesh.spec import Problem, S3Target
from k3mesh.spec.network_values import literal
from k3mesh.spec.values import shown

_BUCKET = r"(?!.*(\.\.|\.-|-\.))(?![0-9]+(\.[0-9]+){3}$)[A-Za-z0-9][A-Za-z0-9._:-]{1,61}[A-Za-z0-9]"
_HOST = r"(?P<host>[A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:.]+\])(:(?P<port>[0-9]{1,5}))?"
_EXAMPLE = "like s3.example.com or http://192.0.2.9:9000"


def backup_findings(s3: S3Target | None) -> Iterator[Finding]:
    if s3 is None:
        return
    yield from _bucket_findings("backups.s3.bucket", s3.bucket)
    if s3.endpoint is not None:
        yield from _endpoint_findings("backups.s3.endpoint", s3.endpoint, s3.bucket)
    if s3.region and re.search(r"[./\s]", s3.region):
        kind = Problem if "/" in s3.region else Caution
        yield kind("backups.s3.region", "is not a region. Name one, like eu-central-1; a host goes in endpoint.")
    if s3.folder and "://" in s3.folder:
        yield Caution(
            "backups.s3.folder", "is a URL, and would become part of each name. Give a prefix, like k3s/prod."
        )


def _bucket_findings(path: str, bucket: str) -> Iterator[Finding]:
    if "/" in bucket or bucket.startswith("arn:") or not bucket:
        yield Problem(path, "is not a bucket's bare name, like my-backups. A host goes in endpoint, a path in folder.")
    elif not re.fullmatch(_BUCKET, bucket):
        text = f"{shown(bucket)} is not a bucket's name, so every upload would fail."
        yield Caution(path, f"{text} One has 3 to 63 letters, digits, dots and dashes, and is no IP address.")


def _endpoint_findings(path: str, endpoint: str, bucket: str) -> Iterator[Finding]:
    # The value is not shown, since it may hold a key.
    scheme, _, rest = endpoint.rpartition("://")
    authority, _, tail = rest.rstrip("/").partition("/")
    found = re.fullmatch(_HOST, authority)
    if scheme.lower() not in ("", "http", "https") and (tail or "." not in authority or authority == bucket):
        text = f"is a bucket's URL or a path. Give the store's host, {_EXAMPLE}, or none for AWS;"
        yield Problem(path, f"{text} the rest goes in bucket and folder.")
    elif "@" in rest:
        yield Problem(path, "holds a login. Give the host only, and set the secrets s3AccessKey and s3SecretKey.")
    elif tail:
        yield Problem(path, f"holds a path. Give the host only, {_EXAMPLE}; the rest goes in bucket and folder.")
    elif not found or not 0 < int(found["port"] or 443) <= 65535:
        yield Problem(path, f"is not a host with or without a port. Write it {_EXAMPLE}.")
    elif scheme not in ("", "http") and scheme.lower() != "https":
        yield Caution(path, f"k3s will use HTTPS, not {shown(scheme)}. Write http:// or https://, in lower case.")
    elif (host := found["host"].lower()) == "localhost" or ((ip := literal(host.strip("[]"))) and ip.is_loopback):
        yield Caution(path, "is each server itself, so a lost server takes its backups along. Name another host.")
    elif host.startswith(f"{bucket.lower()}.") and host.count(".") > 2:
        text = "starts with the bucket's name, which k3s adds itself. If this is the bucket's own address, remove that."
        yield Caution(path, text)
