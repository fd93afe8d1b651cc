"""The secrets that hosts' files hold. Jobs hold them too, so their fields are a stored format."""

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

    def token(self, role: str) -> str:
        user, password = ("server", self.server_password) if role == "server" else ("node", self.agent_password)
        return f"K10{self.ca_hash}::{user}:{password}"

    def joining(self, role: str, url: str) -> Flags:
        return {"server": url, "token": self.token(role)}


class HetznerApi(Record):
    token: str
    endpoint: str = HETZNER_API
