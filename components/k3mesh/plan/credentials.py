"""The secrets that hosts' files hold. Jobs hold them too, so their fields are a stored format."""

import hashlib

from k3mesh.plan.flags import Flags
from k3mesh.plan.record import Record

HETZNER_API = "https://api.hetzner.cloud/v1"


class Tokens(Record):
    server_password: str
    agent_password: str
    ca_hash: str = ""
    """Empty until the cluster is bootstrapped."""
    s3_access_key: str | None = None
    s3_secret_key: str | None = None
    registry_passwords: dict[str, str] = {}
    former_passwords: tuple[str, ...] = ()
    """Earlier server tokens, newest first. They open older snapshots, and etcd until a rotation has reached it."""
    client_ca_seed: str | None = None
    """After a rotation, the key of the CA that signs clients' certificates follows from this."""

    @property
    def server_passwords(self) -> list[str]:
        return [self.server_password, *self.former_passwords]

    def token(self, role: str) -> str:
        user, password = ("server", self.server_password) if role == "server" else ("node", self.agent_password)
        return f"K10{self.ca_hash}::{user}:{password}"

    def joining(self, role: str, url: str) -> Flags:
        return {"server": url, "token": self.token(role)}


def ca_hash(server_ca: str) -> str:
    """How a token names its cluster's CA."""
    return hashlib.sha256(server_ca.encode()).hexdigest()


def token_hash(password: str) -> str:
    """How k3s names a server token, in etcd and in the bucket."""
    return hashlib.sha256(password.encode()).hexdigest()[:12]


class HetznerApi(Record):
    token: str
    endpoint: str = HETZNER_API
