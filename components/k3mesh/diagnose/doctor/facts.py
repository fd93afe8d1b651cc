"""What one round of gathering brings back. A field that is None could not be learnt, or is not that role's."""

from datetime import datetime
from typing import Any, Literal

from k3mesh.lifecycle.balancers.status import Status
from k3mesh.lifecycle.k3s.observed import EtcdMember
from k3mesh.plan.network.failover import Assignment
from k3mesh.plan.record import Record
from k3mesh.plan.roster import Roster
from k3mesh.remote.session import Fault


class MeshPath(Record):
    delay: float
    """The round trip in ms."""
    mtu: int
    """The largest packet that came back, or 0 if only tiny ones did."""


class Unit(Record):
    state: str = "active"
    enabled: bool = True
    owed: str | None = None


class Tunnel(Record):
    mtu: int
    peers: dict[str, list[str]]
    """Addresses by public key."""


class JoinFault(Record):
    kind: str
    detail: str


class HostFacts(Record):
    gaps: dict[str, str] = {}
    """Why a fact is missing."""
    skew: float = 0
    utc_offset: int = 0
    paths: dict[str, MeshPath] | None = None
    """By mesh address, for the peers that answered."""
    offline_peers: tuple[str, ...] = ()
    """The mesh addresses of those that answer, though they are listed in offline."""
    full_disks: dict[str, str] = {}
    """What is left, by mount point."""
    reboot: str | None = None
    """Why it needs one."""
    roster: Roster | None = None
    units: dict[str, Unit] | None = None
    files: dict[str, tuple[str, int]] | None = None
    firewall: Literal["loaded", "changed", "missing"] | None = None
    tunnel: Tunnel | None = None
    selinux: bool = False
    denials: tuple[str, ...] = ()
    """What SELinux has lately refused our services."""

    balancer: Status = Status()
    web_ports: dict[str, str | None] = {}
    """By port of someone else's balancer: why no web server answers there, if none does."""

    release_is_current: bool = True
    certificates: tuple[str, ...] = ()
    config_files: tuple[str, ...] = ()
    join_urls: dict[str, JoinFault | None] = {}
    servers: dict[str, str | None] = {}
    """By mesh address: why its API port cannot be reached, if it cannot."""
    pod_paths: dict[str, MeshPath] | None = None
    """By the other node's address in the pod network."""
    dns: str | None = None
    """Why a name does not resolve through the cluster's DNS, if it does not."""

    authority: str | None = None
    tombstone: bool = False
    snapshots: tuple[float, ...] | None = None
    ready: bool = False
    members: tuple[EtcdMember, ...] | None = None
    nodes: dict[str, dict[str, Any]] | None = None
    dns_has_policy: bool = False
    missing_names: tuple[str, ...] | None = None
    kubelets: dict[str, str | None] = {}
    """By node: why its kubelet does not answer through this server, if it does not."""


class Silence(Record):
    """A host that could not be asked. Without a fault, the login worked and the question failed."""

    fault: Fault | None
    said: str
    cause: str = ""
    fix: str = ""


class Uploads(Record):
    newest: datetime | None = None
    error: str | None = None
    refused: bool = False
    """The store answered. Otherwise the error may be only this machine's."""


class Facts(Record):
    now: datetime
    hosts: dict[str, HostFacts]
    silent: dict[str, Silence] = {}
    hetzner: Assignment | None = None
    bucket: Uploads | None = None
    from_here: JoinFault | None = None
    """Why this machine cannot use the API's address."""


class History(Record):
    """What the stack's state adds to the job."""

    bootstrapped: datetime | None = None
    kubeconfig_expires: datetime | None = None
    unfinished: tuple[str, ...] = ()
