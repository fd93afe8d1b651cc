"""What each phase prints when it succeeds. Outcomes are kept in the stack's state, so they are a stored format."""

import time
from datetime import datetime

from pydantic import Field

from k3mesh.plan.mesh import Login, MeshPlan
from k3mesh.plan.record import Record, Stored
from k3mesh.remote import keys
from k3mesh.remote.access import Access, Keyring
from k3mesh.remote.report import Failure


class Outcome(Stored):
    warnings: tuple[str, ...] = ()
    """True until the phase runs again, so every run shows them."""
    notes: tuple[str, ...] = ()
    """Shown by the run that made them."""
    finished: float = Field(default_factory=time.time)


class Connected(Outcome):
    settled: bool = False
    """The roster has nothing for `prune` to drop."""


class Secrets(Record):
    server_password: str
    agent_password: str
    seed: str
    vm_key: str


class Generated(Outcome, Secrets):
    rotate: int = 0
    """As it was last seen."""
    rotations: tuple[Secrets, ...] = ()
    """Newest first. None is ever dropped, since it opens the snapshots of its time."""
    first_passwords: tuple[tuple[str, str], ...] = ()
    """The server's and the agent's from before any rotation, whether they were supplied or not."""


# Linux takes 128 KiB in one environment variable.
_MOST_BYTES = 126_000


class KnownHosts(Outcome):
    pins: dict[str, tuple[str, str]] = {}
    """The machine's identity and its host key, by node."""
    resolved: dict[str, tuple[str, ...]] = {}
    supplied_keys: tuple[str, ...] = ()
    contacts: dict[str, Login] = {}
    ssh_ports: dict[str, int] = {}
    """Of hosts behind NAT whose sshd has another port than their address."""
    down: tuple[str, ...] = ()
    """Those that count as offline, by `allowOffline`."""

    def pinned(self, name: str, login: Login) -> Login:
        identity, key = self.pins.get(name, (None, None))
        return login if login.host_key or identity != login.identity else login.model_copy(update={"host_key": key})

    def fitted(self) -> "KnownHosts":
        """Small enough to come back. A larger output would keep this phase from ever starting again."""
        if len(self.to_json()) <= _MOST_BYTES:
            return self
        pins = {name: (identity, keys.short_pin(key)) for name, (identity, key) in self.pins.items()}
        if len((short := self.model_copy(update={"pins": pins})).to_json()) > _MOST_BYTES:
            raise Failure(
                "No host was changed. There is too much to remember of them: shorten their names, or give addresses."
            )
        return short

    def access(self, keyring: Keyring, mesh: MeshPlan) -> Access:
        former = tuple(key for key in self.supplied_keys if key != keyring.supplied_key)
        logins = {name: self.pinned(name, mesh.members[name].login) for name in mesh.online if name not in self.down}
        return Access(
            keyring=keyring.model_copy(update={"former_keys": former}),
            logins={name: login for name, login in logins.items() if login.host_key},
            contacts=self.contacts,
            resolved=self.resolved,
            in_mesh={
                name: (member.mesh_address, self.ssh_ports.get(name, member.login.port or 22))
                for name, member in mesh.members.items()
                if member.nat
            },
        )


class Bootstrapped(Outcome):
    ca_hash: str
    restored: bool = False


class Admin(Outcome):
    kubeconfig: str
    expires: datetime


class Retired(Outcome):
    kept: tuple[str, ...] = ()
    """The ids of the VMs that are still in the cluster."""


class Verified(Outcome):
    first_expiry: datetime
    """Of all nodes' certificates."""


class Printed(Outcome):
    stdout: str = ""
