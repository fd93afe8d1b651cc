"""What the Mesh component is told: hosts, how to log in, and what each role needs. Nothing here is about k3s."""

from collections.abc import Collection, Mapping

from k3mesh.plan.network.stacking import listener
from k3mesh.plan.nodes import Node
from k3mesh.plan.record import Record
from k3mesh.plan.setup import HostSetup

INTERFACE = "k3mesh"
CGROUP_V2 = "cgroup v2"
BALANCER = "balancer"
HOST = "host"
"""The role of the other hosts of a mesh without a cluster."""
METRICS_PORT = 10405


class Login(Record):
    address: str
    user: str | None = None
    port: int | None = None
    jump: str | None = None
    host_key: str | None = None
    identity: str = "0"
    """The host's generation or the VM's id. A new one is a new machine, whose key is learnt anew."""
    provisioned: bool = False
    """A VM that k3mesh made, as opposed to an existing host."""


class Member(Record):
    name: str
    path: str
    """The member's key path, for messages."""
    role: str
    login: Login
    addresses: tuple[str, ...]
    mesh_address: str
    site: str | None = None
    site_address: str | None = None
    nat: bool = False
    offline: bool = False
    allow_offline: bool = False
    """If it is down, it counts as offline."""
    open_firewall: bool = False
    """k3mesh may add rules to its ufw or firewalld."""
    serves: dict[str, int] = {}
    """Its TCP ports that answer only on the mesh, by the name of the balancers' frontend or check that uses each."""
    claims: tuple[int, ...] = ()
    """TCP ports that must be free when it first takes them, even if it joined long before."""
    waived: tuple[str, ...] = ()
    """Those of its profile's `kernel_needs` that its own settings do without."""
    serves_udp: dict[int, tuple[str, ...]] = {}
    """Its UDP ports that answer on the mesh and to these sources."""
    setup: str | None = None
    """Which of the plan's `setups` it gets."""
    endpoint: tuple[str, ...] = ()
    """If it balances beside its role: the addresses or ranges at which HAProxy gets the endpoint's ports."""
    closed_tcp: tuple[int, ...] = ()
    """Ports that its provider's firewall opens for the endpoint or for other hosts, and that it must close itself."""
    closed_udp: tuple[int, ...] = ()

    @property
    def balances(self) -> bool:
        return self.role == BALANCER or bool(self.endpoint)


def member_of(node: Node, mesh_address: str, offline: Collection[str]) -> Member:
    """Serving nothing yet."""
    ssh = {field: node.detail(field) for field in ("user", "port", "jump", "host_key")}
    ssh |= {} if node.host else {"user": "root", "port": 22, "provisioned": True}
    return Member(
        name=node.name,
        path=node.path,
        role=node.role,
        login=Login(address=node.addresses[0], identity=node.identity, **ssh),
        addresses=node.addresses,
        mesh_address=mesh_address,
        site=node.detail("site"),
        site_address=node.detail("site_address"),
        nat=bool(node.detail("nat")),
        offline=node.name in offline,
        allow_offline=node.pool.allow_offline,
        open_firewall=bool(node.detail("open_firewall")),
    )


class Profile(Record):
    """What all hosts of one role have in common."""

    hub: bool = False
    """Every member must reach it directly."""
    relay_rank: int | None = None
    """Roles with a rank relay for pairs that have no path, the lowest first. They also keep the roster."""
    slowest_ms: int | None = None
    """Warn if two hosts of this role are further apart."""
    packages: tuple[str, ...] = ()
    memory_cgroup: bool = False
    kernel_needs: tuple[str, ...] = ()
    """Modules, and CGROUP_V2."""
    program_folders: tuple[str, ...] = ()
    """Programs are run from these."""
    distinct_hostnames: bool = False
    foreign_paths: tuple[str, ...] = ()
    """If a new host has one of these, it belongs to something else."""
    free_tcp: tuple[int, ...] = ()
    free_udp: tuple[int, ...] = ()
    private_tcp: tuple[str, ...] = ()
    """Ports and ranges that answer only on the mesh."""
    private_udp: tuple[str, ...] = ()
    limited_tcp: dict[int, tuple[str, ...]] = {}
    """Ports that answer on the mesh and to these sources."""
    limited_udp: dict[int, tuple[str, ...]] = {}
    public_tcp: tuple[int, ...] = ()
    public_udp: tuple[int, ...] = ()
    inner_links: tuple[str, ...] = ()
    """Name patterns of the host's own virtual links, such as those of pods."""
    shared_address: str | None = None
    """An address that the role's hosts pass between them by VRRP."""
    shared_link: str | None = None

    @property
    def open_tcp(self) -> tuple[int, ...]:
        return (*self.limited_tcp, *self.public_tcp)

    @property
    def open_udp(self) -> tuple[int, ...]:
        return (*self.limited_udp, *self.public_udp)


class MeshPlan(Record):
    cidr: str
    mtu: int
    port: int
    members: dict[str, Member]
    profiles: dict[str, Profile]
    inner_ranges: dict[str, str] = {}
    """Further ranges that live inside the mesh, by key path."""
    fixed: dict[str, str] = {}
    """Settings, by key path, that must equal what a host recorded when it joined."""
    reconcile: int = 0
    setups: dict[str, HostSetup] = {}
    exposed: dict[int, tuple[str, ...]] = {}
    """Ports that members serve to a balancer outside the mesh, with the sources that they answer."""
    ssh_keys: dict[str, tuple[str, ...]] = {}
    """Public keys for the login on every host, by person."""

    def setup_of(self, member: Member) -> HostSetup:
        return self.setups.get(member.setup or "", HostSetup())

    def profile_of(self, member: Member) -> Profile:
        """Its role's, with what it does besides."""
        profile = self.profiles[member.role]
        if exposed := {port: self.exposed[port] for port in member.serves.values() if port in self.exposed}:
            profile = profile.model_copy(update={"limited_tcp": profile.limited_tcp | exposed})
        if member.serves_udp:
            profile = profile.model_copy(update={"limited_udp": member.serves_udp})
        if member.closed_tcp or member.closed_udp:
            closed = {
                "private_tcp": (*profile.private_tcp, *map(str, member.closed_tcp)),
                "private_udp": (*profile.private_udp, *map(str, member.closed_udp)),
            }
            profile = profile.model_copy(update=closed)
        if not member.endpoint:
            return profile
        balancer = self.profiles[BALANCER]
        tcp, udp = (tuple(map(listener, ports)) for ports in (balancer.open_tcp, balancer.open_udp))
        borrowed = {field: getattr(balancer, field) for field in ("packages", "shared_address", "shared_link")}
        # Our firewall judges a packet before it is redirected, and the owner's afterwards.
        listeners = {
            "private_tcp": (*profile.private_tcp, *map(str, (METRICS_PORT, *tcp))),
            "private_udp": (*profile.private_udp, *map(str, udp)),
            "public_tcp": tcp,
            "public_udp": udp,
        }
        return profile.model_copy(update=borrowed | listeners)

    @property
    def online(self) -> list[str]:
        return [name for name, member in self.members.items() if not member.offline]

    @property
    def offline(self) -> list[str]:
        return [name for name, member in self.members.items() if member.offline]

    def kernel_needs(self, member: Member) -> list[str]:
        return [need for need in self.profiles[member.role].kernel_needs if need not in member.waived]

    def kernel_modules(self, member: Member) -> list[str]:
        return [need for need in self.kernel_needs(member) if need != CGROUP_V2]

    @property
    def vm_ids(self) -> tuple[str, ...]:
        return tuple(sorted(member.login.identity for member in self.members.values() if member.login.provisioned))

    def keeps_roster(self, member: Member) -> bool:
        return self.profiles[member.role].relay_rank is not None

    def without(self, dead: Collection[str]) -> "MeshPlan":
        """As if the stack file listed these hosts as offline."""
        offline = {name: self.members[name].model_copy(update={"offline": True}) for name in dead}
        return self.model_copy(update={"members": self.members | offline})

    def with_addresses(self, resolved: Mapping[str, tuple[str, ...]]) -> "MeshPlan":
        """With host names replaced by what they resolved to."""
        changed = {name: self.members[name].model_copy(update={"addresses": found}) for name, found in resolved.items()}
        return self.model_copy(update={"members": self.members | changed})
