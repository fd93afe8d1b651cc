"""What a k3s host says of itself."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from cryptography import x509
from pydantic import Field

from k3mesh.plan.credentials import ca_hash
from k3mesh.plan.record import Record

# k3s renews at a start within 120 days of expiry, and older releases within 90.
RENEW_WITHIN = timedelta(days=89)
WARN_WITHIN = timedelta(days=60)


class EtcdMember(Record):
    name: str = ""
    """Empty until the member has started."""
    peer_urls: tuple[str, ...] = Field(alias="peerURLs")
    is_learner: bool = Field(default=False, alias="isLearner")

    @property
    def address(self) -> str:
        return urlsplit(self.peer_urls[0]).hostname or ""


class Observed(Record):
    active: bool = False
    crashes: int = 0
    unconfirmed: bool = False
    """Changed by k3mesh and not seen healthy since."""
    stale: bool = False
    """It must restart to be as planned."""
    healthy_version: str | None = None
    has_password: bool = False
    certificates: tuple[str, ...] = ()
    has_data: bool = False
    tombstone: bool = False
    bootstrapping: bool = False
    authority: str | None = None
    client_ca: str | None = None
    """The CAs of clients' certificates, as it got them at its last start."""
    ready: bool = False
    members: tuple[EtcdMember, ...] | None = None

    @property
    def ca_hash(self) -> str | None:
        return ca_hash(self.authority) if self.authority else None

    @property
    def needs_renewal(self) -> bool:
        return any(expiry(certificate) - datetime.now(UTC) < RENEW_WITHIN for certificate in self.certificates)


def expiry(certificate: str) -> datetime:
    return x509.load_pem_x509_certificate(certificate.encode()).not_valid_after_utc
