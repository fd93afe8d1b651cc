"""Stand-ins for settings that are other resources' outputs, so that all else can be judged before those exist."""

from typing import TypeVar

from k3mesh.spec import ClusterSpec
from k3mesh.spec.base import is_deferred

T = TypeVar("T")
# From a range that no host has.
UNKNOWN_ADDRESS, UNKNOWN_CIDR = "240.0.0.1", "240.0.0.2/32"


def _known(value: T, stand_in: T) -> T:
    return stand_in if is_deferred(value) else value


def _known_cidrs(cidrs: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_known(cidr, UNKNOWN_CIDR) for cidr in _known(cidrs, (UNKNOWN_CIDR,)))


def outlined(spec: ClusterSpec) -> ClusterSpec:
    addresses = {field: _known(getattr(spec.endpoint, field), UNKNOWN_ADDRESS) for field in ("vip", "address")}
    s3 = spec.backups.s3 and spec.backups.s3.model_copy(update={"bucket": _known(spec.backups.s3.bucket, "unknown")})
    return spec.model_copy(
        update={
            "endpoint": spec.endpoint.model_copy(update=addresses),
            "admin_cidrs": _known_cidrs(spec.admin_cidrs),
            "ssh_cidrs": _known_cidrs(spec.ssh_cidrs),
            "backups": spec.backups.model_copy(update={"s3": s3}),
        }
    )
