"""The mesh's own list of its members, kept on hosts. It is how a host that has left the plan is still found."""

from collections.abc import Iterable

from k3mesh.plan.mesh import Member, MeshPlan
from k3mesh.plan.network.links import Link
from k3mesh.plan.record import Record, Stored


class Entry(Record):
    member: Member
    public_key: str
    ssh_port: int
    shared_link: Link | None = None
    selinux: bool = False
    lingering: dict[str, int] = {}
    """What it used to serve, and serves on until `retire` has moved that traffic."""

    @property
    def serving(self) -> dict[str, int]:
        return self.lingering | self.member.serves


class Roster(Stored):
    serial: int = 0
    """A host that was offline has an old copy; the highest serial is the truth."""
    entries: dict[str, Entry] = {}
    pruning: bool = False
    """Members were just dropped, and some host may still have them as peers."""
    shut_out: tuple[str, ...] = ()
    """Public keys that may never be peers again."""
    proved: int | None = None
    """The value of `reconcile` under which every path has been proved. None while some are still to be."""

    def next(self, **changes: object) -> "Roster":
        return self.model_copy(update={"serial": self.serial + 1, **changes})

    def settled(self, mesh: MeshPlan) -> "Roster":
        """With each member serving only what the plan says."""

        def settle(name: str, entry: Entry) -> Entry:
            planned = mesh.members.get(name)
            member = entry.member.model_copy(update={"serves": planned.serves if planned else {}})
            return entry.model_copy(update={"member": member, "lingering": {}})

        return self.model_copy(update={"entries": {name: settle(name, entry) for name, entry in self.entries.items()}})

    @property
    def balancers(self) -> dict[str, Entry]:
        """With those that are to stop balancing, until `retire` has moved the address."""
        return {name: entry for name, entry in self.entries.items() if entry.member.balances}

    def with_role(self, role: str) -> dict[str, Entry]:
        return {name: entry for name, entry in self.entries.items() if entry.member.role == role}


def still_balancing(member: Member, before: Member) -> Member:
    """As planned, and still answering wherever it did for the endpoint."""
    return member.model_copy(update={"endpoint": tuple(dict.fromkeys((*member.endpoint, *before.endpoint)))})


def assumed_roster(mesh: MeshPlan, members: Iterable[Member] | None = None, link: str = "shared") -> Roster:
    """Without asking hosts. What only they know has a placeholder, which changes when the real value would."""

    def entry(member: Member) -> Entry:
        profile = mesh.profile_of(member)
        shared = Link(name=profile.shared_link or link, address=member.site_address or member.addresses[0])
        return Entry(
            member=member,
            public_key=member.login.identity,
            ssh_port=member.login.port or 22,
            shared_link=shared if profile.shared_address else None,
        )

    return Roster(entries={one.name: entry(one) for one in (mesh.members.values() if members is None else members)})
