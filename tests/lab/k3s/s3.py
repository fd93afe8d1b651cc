"""Uploads to a bucket, signed with AWS's version 4."""

import hashlib
import hmac
import posixpath
import ssl
import time
from urllib.parse import quote

from .client import Client
from .process import Failure


class Bucket:
    def __init__(self, settings):
        self._setting = lambda name: settings.get(f"etcd-s3-{name}")
        self._host = self._setting("endpoint") or "s3.amazonaws.com"
        self._client = Client(
            self._host, None if settings.enabled("etcd-s3-insecure") else ssl.create_default_context()
        )
        try:
            self._send("HEAD", "", b"", {})
        except Failure as error:
            raise Failure(f"failed to initialize S3 client: failed to test for existence of bucket: {error}") from error

    def upload(self, file, **metadata):
        noted = {f"x-amz-meta-k3s-{key.replace('_', '-')}": value for key, value in metadata.items()}
        self._send("PUT", posixpath.join(self._setting("folder") or "", file.name), file.read_bytes(), noted)

    def _send(self, method, key, body, headers):
        path, now = (
            quote(posixpath.normpath(f"/{self._setting('bucket')}/{key}")),
            time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        )
        checksum = hashlib.sha256(body).hexdigest()
        headers = dict(
            sorted((headers | {"host": self._host, "x-amz-content-sha256": checksum, "x-amz-date": now}).items())
        )
        request = [method, path, "", *map(":".join, headers.items()), "", ";".join(headers), checksum]
        scope = [now[:8], self._setting("region") or "us-east-1", "s3", "aws4_request"]
        text = ["AWS4-HMAC-SHA256", now, "/".join(scope), hashlib.sha256("\n".join(request).encode()).hexdigest()]
        signature = f"AWS4{self._setting('secret-key')}".encode()
        for part in (*scope, "\n".join(text)):
            signature = hmac.digest(signature, part.encode(), "sha256")
        login = f"Credential={self._setting('access-key')}/{text[2]}, SignedHeaders={request[-2]}"
        self._client.text(
            path, method, body, headers | {"Authorization": f"{text[0]} {login}, Signature={signature.hex()}"}
        )
