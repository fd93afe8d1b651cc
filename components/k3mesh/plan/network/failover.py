"""Who moves the floating address. VRRP always elects the active balancer; a kind says what follows from that."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from ipaddress import ip_interface

from k3mesh.plan.network.links import Link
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

    @abstractmethod
    def election_address(self, candidates: int) -> str | None:
        """The one that the active balancer has. None if no election is held."""

    @abstractmethod
    def vrrp_link(self, balancer: Entry) -> Link | None: ...

    @abstractmethod
    def vrrp_settings(self, link: Link) -> tuple[str, list[str]]:
        """The address that keepalived sets, with its prefix length, and further lines for its instance."""

    def mover(self, machine_id: str, api: Mapping[str, str]) -> dict[str, object]:
        """Settings for the daemon that moves the address once VRRP has elected this machine."""
        return {}

    def unconfirmed(self, assignment: Assignment | None, machine_ids: Collection[str]) -> str | None:
        """Why the address may not lead to one of these machines yet, and what to do."""
        return None


class SharedSegment(Failover):
    """VRRP moves the address on the balancers' own link."""

    vip: str
    interface: str | None = None
    virtual_mac: bool = False

    @property
    def addresses(self) -> Collection[str]:
        return [str(ip_interface(self.vip).ip)]

    def election_address(self, candidates: int) -> str:
        return str(ip_interface(self.vip).ip)

    def vrrp_link(self, balancer: Entry) -> Link | None:
        return balancer.shared_link

    def vrrp_settings(self, link: Link) -> tuple[str, list[str]]:
        vip, mac = ip_interface(self.vip), ["use_vmac", "vmac_xmit_base"] if self.virtual_mac else []
        # A host route keeps the active balancer from using the VIP as its own source address.
        address = f"{vip.ip}/{vip.max_prefixlen}" if link.holds_shared_subnet else str(vip)
        return address, [*mac, "advert_int 0.09", "garp_master_refresh 10"]
