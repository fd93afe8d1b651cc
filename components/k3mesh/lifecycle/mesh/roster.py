"""The mesh's own list of its members, kept on hosts. It is how a host that has left the plan is still found."""

from k3mesh.node.network import mesh
from k3mesh.plan.roster import Roster
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure


def read_roster(fleet: Fleet, *, best_effort: bool = False) -> Roster:
    """Afterwards the fleet can also reach every member that the job does not name."""
    access = fleet.access
    for name, login in access.contacts.items():
        fleet.logins.setdefault(name, login)

    def ask(names: list[str]) -> list[Roster]:
        owners = access.keyring.owners
        copies, failures = fleet.attempt(names, lambda name: fleet.call(name, mesh.read_roster, owners=owners))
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
        if entry.member.nat:
            fleet.in_mesh[name] = entry.member.mesh_address, entry.ssh_port
    return roster
