"""The snapshots in a bucket, as this machine sees them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from k3mesh.plan.backups import Bucket
from k3mesh.remote.report import Failure


class Refused(Failure):
    """The store answered, and said no."""


class Item(NamedTuple):
    name: str
    size: int
    time: float


class Origin(NamedTuple):
    """What k3s notes on an object. A copy that another tool made may have lost it."""

    cluster: str | None
    token_hash: str | None


class BucketClient:
    def __init__(self, bucket: Bucket, seconds: float = 10, attempts: int = 2) -> None:
        # Imported here, since it is slow to load and most runs never need it.
        import boto3
        from botocore.config import Config

        self.bucket = bucket
        config = Config(
            connect_timeout=seconds,
            read_timeout=3 * seconds,
            retries={"total_max_attempts": attempts},
            s3={"addressing_style": {"dns": "virtual", "path": "path"}.get(bucket.lookup.lower(), "auto")},
            # Neither the operator's own AWS settings nor a metadata service have a say.
            defaults_mode="legacy",
            ignore_configured_endpoint_urls=True,
            response_checksum_validation="when_required",
        )
        with self._explaining():
            self._client = boto3.Session(bucket.access_key, bucket.secret_key, bucket.session_token).client(
                "s3", bucket.region, endpoint_url=bucket.url, verify=bucket.verify and None, config=config
            )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except ClientError as error:
            code = error.response["Error"].get("Code")
            raise Refused(f"{self.bucket} answers {code}. Check backups.s3 and its two keys.") from None
        except (BotoCoreError, ValueError) as error:
            raise Failure(f"{self.bucket} cannot be used from this machine ({error}).") from None

    def listed(self) -> list[Item]:
        """Oldest first."""
        prefix = self.bucket.key("x").removesuffix("x")
        with self._explaining():
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self.bucket.name, Prefix=prefix, Delimiter="/"
            )
            found = [one for page in pages for one in page.get("Contents", ()) if one["Size"]]
        items = (Item(one["Key"].removeprefix(prefix), one["Size"], one["LastModified"].timestamp()) for one in found)
        return sorted((item._replace(time=_taken(item)) for item in items), key=lambda item: item.time)

    def origin(self, name: str) -> Origin:
        with self._explaining():
            head = self._client.head_object(Bucket=self.bucket.name, Key=self.bucket.key(name))
        noted = {key.lower(): value for key, value in head["Metadata"].items()}
        return Origin(noted.get("k3s-cluster-id"), noted.get("k3s-token-hash"))

    def download(self, name: str, file: IO[bytes]) -> None:
        with self._explaining():
            for piece in self._client.get_object(Bucket=self.bucket.name, Key=self.bucket.key(name))[
                "Body"
            ].iter_chunks(2**20):
                file.write(piece)

    def delete(self, name: str) -> None:
        with self._explaining():
            for path in (name, f".metadata/{name}"):
                self._client.delete_object(Bucket=self.bucket.name, Key=self.bucket.key(path))


def _taken(item: Item) -> float:
    """k3s ends each name with the time, which outlasts a copy to another bucket."""
    ending = item.name.removesuffix(".zip").rpartition("-")[2]
    return int(ending) if ending.isdecimal() and len(ending) == 10 else item.time
