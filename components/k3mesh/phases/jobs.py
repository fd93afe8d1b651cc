"""What each phase is told. Jobs are kept in the stack's state, encrypted, so their fields are a stored format."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from k3mesh.plan.addons import AddonPlan
from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.ingress import IngressPlan
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.mesh import Login, MeshPlan
from k3mesh.plan.record import Record, digest

HETZNER_API = "https://api.hetzner.cloud/v1"


class Keyring(Record):
    owner: str
    """Marks hosts as this cluster's. It follows from the tokens, so that editing one is refused."""
    seed: str
    vm_key: str
    """The private key that new VMs are created with."""
    supplied_key: str | None = None
    former_keys: tuple[str, ...] = ()
    """Keys supplied earlier. They open the hosts that a rotation has not reached yet."""

    @property
    def custodian(self) -> str:
        """Tells this stack from another that has taken the same cluster over, so that only one cleans up."""
        return digest("custodian", self.seed)

    def keys_for(self, login: Login) -> list[str]:
        """The one that should open the host comes first."""
        keys = (self.supplied_key, *self.former_keys, self.vm_key if login.provisioned else None)
        return [key for key in keys if key]


class Access(Record):
    keyring: Keyring
    logins: dict[str, Login]
    """The online hosts that the phase visits, with their host keys pinned."""
    contacts: dict[str, Login] = {}
    """Hosts to ask for the roster, which may since have left the plan."""
    resolved: dict[str, tuple[str, ...]] = {}
    """The addresses of hosts that are given by name."""

    def narrowed(self, names: Iterable[str]) -> "Access":
        logins = {name: self.logins[name] for name in names if name in self.logins}
        return Access(keyring=self.keyring, logins=logins, contacts=self.contacts)


class Tokens(Record):
    server_password: str
    agent_password: str
    ca_hash: str = ""
    """Empty until the cluster is founded."""
    s3_access_key: str | None = None
    s3_secret_key: str | None = None
    registry_passwords: dict[str, str] = {}

    def token(self, role: str) -> str:
        user, password = ("server", self.server_password) if role == "server" else ("node", self.agent_password)
        return f"K10{self.ca_hash}::{user}:{password}"


class HetznerApi(Record):
    token: str
    endpoint: str = HETZNER_API


class Job(Record):
    def without_secrets(self, text: str) -> str:
        """A host's error may quote a file or a journal."""
        for secret in self._secrets():
            text = text.replace(secret, "[secret]")
        return text

    def _secrets(self) -> Iterator[str]:
        for _, part in self:
            if isinstance(part, Tokens):
                yield from filter(
                    None, (part.server_password, part.agent_password, part.s3_access_key, part.s3_secret_key)
                )
                yield from part.registry_passwords.values()
            elif isinstance(part, HetznerApi):
                yield part.token


class PreflightJob(Job):
    keyring: Keyring
    mesh: MeshPlan


class AccessJob(Job):
    access: Access


class MeshJob(AccessJob):
    mesh: MeshPlan


class BalanceJob(AccessJob):
    balancers: BalancerPlan
    hetzner: HetznerApi | None = None


class K3sJob(AccessJob):
    k3s: K3sPlan
    tokens: Tokens

    def online(self, role: str) -> list[str]:
        return [name for name in self.k3s.named(role) if name in self.access.logins]


class HandoverJob(AccessJob):
    servers: tuple[str, ...]
    traefik_ports: tuple[int, ...]
    """The host ports of our Traefik. Empty if there is none."""
    ingress_chosen: bool
    service_lb: bool
    service_lb_chosen: bool
    """Chosen: the stack file says so, and it is no mere default."""


class PackagedJob(K3sJob):
    objects: dict[str, dict[str, Any]]
    """By their paths in the API."""


class IngressJob(BalanceJob, K3sJob):
    ingress: IngressPlan
    insists: bool = False
    """Whatever the user installs is there by now."""
    over_ssh: bool = False


class ClusterJob(MeshJob, BalanceJob, K3sJob):
    addons: AddonPlan = AddonPlan()

    def without(self, dead: Collection[str]) -> "ClusterJob":
        """As if the stack file listed these hosts as offline."""
        offline = {name: self.mesh.members[name].model_copy(update={"offline": True}) for name in dead}
        logins = {name: login for name, login in self.access.logins.items() if name not in dead}
        mesh = self.mesh.model_copy(update={"members": self.mesh.members | offline})
        return self.model_copy(update={"mesh": mesh, "access": self.access.model_copy(update={"logins": logins})})
