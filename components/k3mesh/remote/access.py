"""What it takes to log in to hosts. Jobs hold it, so its fields are a stored format."""

from collections.abc import Iterable

from k3mesh.plan.mesh import Login
from k3mesh.plan.record import Record, digest


class Keyring(Record):
    owner: str
    """Marks hosts as this cluster's. It follows from the tokens, so that editing one is refused."""
    seed: str
    vm_key: str
    """The private key that new VMs are created with."""
    supplied_key: str | None = None
    former_keys: tuple[str, ...] = ()
    """Keys supplied earlier. They open the hosts that a rotation has not reached yet."""
    former_owners: tuple[str, ...] = ()
    former_vm_keys: tuple[str, ...] = ()

    @property
    def owners(self) -> list[str]:
        """With those of hosts that a rotation has not reached yet."""
        return [self.owner, *self.former_owners]

    @property
    def custodian(self) -> str:
        """Tells this stack from another that has taken the same cluster over, so that only one cleans up."""
        return digest("custodian", self.seed)

    def keys_for(self, login: Login) -> list[str]:
        """The one that should open the host comes first."""
        generated = (self.vm_key, *self.former_vm_keys) if login.provisioned else ()
        return [key for key in (self.supplied_key, *self.former_keys, *generated) if key]


class Access(Record):
    keyring: Keyring
    logins: dict[str, Login]
    """The online hosts that the phase visits, with their host keys pinned."""
    contacts: dict[str, Login] = {}
    """Hosts to ask for the roster, which may since have left the plan."""
    resolved: dict[str, tuple[str, ...]] = {}
    """The addresses of hosts that are given by name."""
    in_mesh: dict[str, tuple[str, int]] = {}
    """Where sshd answers inside the mesh, for hosts behind NAT."""

    def narrowed(self, names: Iterable[str]) -> "Access":
        logins = {name: self.logins[name] for name in names if name in self.logins}
        in_mesh = {name: at for name, at in self.in_mesh.items() if name in logins or name in self.contacts}
        return Access(keyring=self.keyring, logins=logins, contacts=self.contacts, in_mesh=in_mesh)
