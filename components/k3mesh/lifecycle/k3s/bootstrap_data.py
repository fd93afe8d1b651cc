"""What k3s keeps in etcd for all its servers, encrypted with the server token."""

import base64
import csv
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from k3mesh.node.k3s.datastore import Sealed
from k3mesh.plan.credentials import ca_hash, token_hash

_NONCE_BYTES = 12


@dataclass(frozen=True)
class BootstrapData:
    server_password: str = field(repr=False)
    agent_password: str = field(repr=False)
    server_ca: str
    client_ca: str
    """The first certificate signs, and all are trusted."""
    client_ca_key: str = field(repr=False)

    @property
    def ca_hash(self) -> str:
        return ca_hash(self.server_ca)


def opened(sealed: Sealed, passwords: Iterable[str]) -> BootstrapData | None:
    """None if none of the passwords opens it."""
    if not (password := next((one for one in passwords if token_hash(one) == sealed["token_hash"]), None)):
        return None
    salt, _, text = sealed["text"].partition(":")
    key = hashlib.pbkdf2_hmac("sha1", password.encode(), salt.encode(), 4096, 32)
    try:
        data = base64.b64decode(text)
        stored = json.loads(AESGCM(key).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None))
    except (InvalidTag, ValueError):
        return None
    # A cluster from before k3s 1.22 has its files without dates.
    files = {
        name: base64.b64decode(one if isinstance(one, str) else one["Content"]).decode() for name, one in stored.items()
    }
    users = {row[1]: row[0] for row in csv.reader(files["PasswdFile"].splitlines())}
    return BootstrapData(password, users["node"], files["ServerCA"], files["ClientCA"], files["ClientCAKey"])
