"""The mesh's own list of its members, kept on hosts. It is how a host that has left the plan is still found."""

from k3mesh.phases.fleet import Fleet
from k3mesh.phases.report import Failure
from k3mesh.plan.links import Link
from k3mesh.plan.mesh import Member, MeshPlan
from k3mesh.plan.record import Record


class Entry(Record):
    member: Member
    public_key: str
    ssh_port: int
    shared_link: Link | None = None
    lingering: dict[str, int] = {}
    """What it used to serve, and serves on until `retire` has moved that traffic."""

    @property
    def serving(self) -> dict[str, int]:
        return self.lingering | self.member.serves


class Roster(Record):
    serial: int = 0
    """A keeper that was offline has an old copy; the highest serial is the truth."""
    entries: dict[str, Entry] = {}
    pruning: bool = False
    """Members were just dropped, and some host may still have them as peers."""
    shut_out: tuple[str, ...] = ()
    """Public keys that may never be peers again."""

    def next(self, **changes: object) -> "Roster":
        return self.model_copy(update={"serial": self.serial + 1, **changes})

    def settled(self, mesh: MeshPlan) -> "Roster":
        """With each member serving only what the plan says."""

        def settle(name: str, entry: Entry) -> Entry:
            planned = mesh.members.get(name)
            member = entry.member.model_copy(update={"serves": planned.serves if planned else {}})
            return entry.model_copy(update={"member": member, "lingering": {}})

        return self.model_copy(update={"entries": {name: settle(name, entry) for name, entry in self.entries.items()}})

    def with_role(self, role: str) -> dict[str, Entry]:
        return {name: entry for name, entry in self.entries.items() if entry.member.role == role}


def read_roster(fleet: Fleet, *, best_effort: bool = False) -> Roster:
    """Afterwards the fleet can also reach every member that the job does not name."""
    access = fleet.access
    for name, login in access.contacts.items():
        fleet.logins.setdefault(name, login)

    def ask(names: list[str]) -> list[Roster]:
        owner = access.keyring.owner
        copies, failures = fleet.attempt(names, lambda name: fleet.call(name, "mesh.read_roster", owner=owner))
        # Taking silence for an empty roster would let Pulumi delete VMs that nobody has drained.
        if not best_effort and not any(copies.values()) and failures.keys() & access.logins.keys():
            raise Failure.of("The list of the mesh's members could not be read:", failures.values())
        return [Roster.model_validate(copy) for copy in copies.values() if copy]

    # Those that have left may be dead and slow to fail, so they are asked only if nobody else knows.
    copies = ask([name for name in access.contacts if name in access.logins])
    copies = copies or ask([name for name in access.contacts if name not in access.logins])
    roster = max(copies, key=lambda copy: copy.serial, default=Roster())
    for name, entry in roster.entries.items():
        fleet.logins.setdefault(name, entry.member.login)
    return roster
