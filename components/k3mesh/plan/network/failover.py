"""Who moves the endpoint's address. If it moves, VRRP elects the active balancer; a kind says what follows."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from ipaddress import ip_interface

from k3mesh.plan.mesh import INTERFACE, Member
from k3mesh.plan.network.links import Link
from k3mesh.plan.network.stacking import ANYWHERE
from k3mesh.plan.record import Record
from k3mesh.plan.roster import Entry


class Assignment(Record):
    """What a provider says of the floating addresses."""

    routed_to: dict[str, int | None] = {}
    """Its id of the machine, by its id of the address."""
    error: str | None = None
    """`CODE: message`, as the daemon on the balancers writes it."""

    @property
    def error_code(self) -> str:
        return (self.error or "").partition(":")[0]


class Failover(Record):
    @property
    @abstractmethod
    def addresses(self) -> Collection[str]:
        """Those that clients use."""

    @property
    def standing_addresses(self) -> Collection[str]:
        """Those that every balancer has on its link, whether it is active or not."""
        return ()

    @property
    def redirected(self) -> tuple[str, ...]:
        """The addresses that a client's packet may have when it arrives. A provider may have translated it."""
        return ANYWHERE

    def election_address(self, candidates: int) -> str | None:
        """The one that the active balancer has. None if no election is held."""
        return None

    def vrrp_link(self, balancer: Entry) -> Link | None:
        return None

    def vrrp_settings(self, link: Link) -> tuple[str, list[str]]:
        """The address that keepalived sets, with its prefix length, and further lines for its instance."""
        raise NotImplementedError

    def mover(self, balancer: Member, api: Mapping[str, str]) -> dict[str, object]:
        """Settings for the daemon that moves the address once VRRP has elected this machine."""
        return {}

    def unconfirmed(self, assignment: Assignment | None, machine_ids: Collection[str], serves: bool) -> str | None:
        """Why the address may not lead to one of these machines yet, and what to do."""
        return None


class FixedAddress(Failover):
    """The only server's own, or that of someone else's balancer."""

    fixed: tuple[str, ...]

    @property
    def addresses(self) -> Collection[str]:
        return self.fixed


class RoutedAddress(Failover):
    """VRRP runs over the mesh, and its winner has a provider route the address to it."""

    election_token: str

    @property
    def standing_addresses(self) -> Collection[str]:
        return self.addresses

    def election_address(self, candidates: int) -> str | None:
        """VRRP over the mesh needs a peer."""
        return self.election_token if candidates > 1 else None

    def vrrp_link(self, balancer: Entry) -> Link:
        return Link(name=INTERFACE, address=balancer.member.mesh_address)

    def vrrp_settings(self, link: Link) -> tuple[str, list[str]]:
        return f"{self.election_token}/32", ["advert_int 0.2"]


class MovedByCommand(RoutedAddress):
    """The winner runs the user's command."""

    address: str
    command: str

    @property
    def addresses(self) -> Collection[str]:
        return [self.address]

    def mover(self, balancer: Member, api: Mapping[str, str]) -> dict[str, object]:
        return {"command": {"line": self.command, "address": self.address, "node": balancer.name}}

    def unconfirmed(self, assignment: Assignment | None, machine_ids: Collection[str], serves: bool) -> str | None:
        """The command runs only on a balancer that `serves`, so not before the first server is up."""
        seen = assignment or Assignment()
        if not seen.error and (seen.routed_to or not serves):
            return None
        return f"endpoint.moveCommand has not succeeded there ({seen.error or 'it has not ended'}). Correct it."


class SharedSegment(Failover):
    """VRRP moves the address on the balancers' own link."""

    vip: str
    interface: str | None = None
    virtual_mac: bool = False

    @property
    def addresses(self) -> Collection[str]:
        return [str(ip_interface(self.vip).ip)]

    @property
    def redirected(self) -> tuple[str, ...]:
        return tuple(self.addresses)

    def election_address(self, candidates: int) -> str:
        return str(ip_interface(self.vip).ip)

    def vrrp_link(self, balancer: Entry) -> Link | None:
        return balancer.shared_link

    def vrrp_settings(self, link: Link) -> tuple[str, list[str]]:
        vip, mac = ip_interface(self.vip), ["use_vmac", "vmac_xmit_base"] if self.virtual_mac else []
        # A host route keeps the active balancer from using the VIP as its own source address.
        address = f"{vip.ip}/{vip.max_prefixlen}" if link.holds_shared_subnet else str(vip)
        # Of two holders, the loser may have sent the last gratuitous ARP. Its parting advert has the winner send anew.
        return address, [*mac, "advert_int 0.09", "garp_master_refresh 10", "higher_prio_send_advert true"]
