"""What each phase is told. Jobs are kept in the stack's state, encrypted, so their fields are a stored format."""

from collections.abc import Collection, Iterator
from typing import Any

from k3mesh.plan.addons import AddonPlan
from k3mesh.plan.backups import RestoreSource
from k3mesh.plan.balancers import BalancerPlan
from k3mesh.plan.charts.chart import Chart
from k3mesh.plan.credentials import HetznerApi, Tokens
from k3mesh.plan.ingress import IngressPlan
from k3mesh.plan.k3s import K3sPlan
from k3mesh.plan.mesh import MeshPlan
from k3mesh.plan.record import Stored
from k3mesh.remote.access import Access, Keyring


class Job(Stored):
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
                yield from (*part.registry_passwords.values(), *part.former_passwords)
            elif isinstance(part, HetznerApi):
                yield part.token


class SecretsJob(Job):
    rotate: int = 0
    server_token: str | None = None
    agent_token: str | None = None
    """The supplied ones, and only with `rotate`."""


class PreflightJob(Job):
    keyring: Keyring
    mesh: MeshPlan
    revision: str = ""


class AccessJob(Job):
    access: Access


class MeshJob(AccessJob):
    mesh: MeshPlan
    setup_secrets: dict[str, str] = {}
    """Only `connect` is given them."""

    def _secrets(self) -> Iterator[str]:
        yield from super()._secrets()
        # A script may print a line of one.
        yield from (
            line.strip() for text in self.setup_secrets.values() for line in text.splitlines() if line[7:].strip()
        )

    @property
    def resolved_mesh(self) -> MeshPlan:
        return self.mesh.with_addresses(self.access.resolved)


class BalanceJob(AccessJob):
    balancers: BalancerPlan
    hetzner: HetznerApi | None = None

    @property
    def online_balancers(self) -> list[str]:
        return [name for name in self.balancers.balancers if name in self.access.logins]


class K3sJob(AccessJob):
    k3s: K3sPlan
    tokens: Tokens

    def online(self, *roles: str) -> list[str]:
        return [name for role in roles for name in self.k3s.named(role) if name in self.access.logins]

    @property
    def endpoint_users(self) -> list[str]:
        """The online nodes that can dial the endpoint itself."""
        online = (name for name in self.k3s.nodes if name in self.access.logins)
        return [name for name in online if self.k3s.nodes[name].join_urls == (self.k3s.endpoint.url,)]


class BootstrapJob(K3sJob):
    restore: RestoreSource | None = None


class IngressTakeoverJob(AccessJob):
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
        logins = {name: login for name, login in self.access.logins.items() if name not in dead}
        access = self.access.model_copy(update={"logins": logins})
        return self.model_copy(update={"mesh": self.mesh.without(dead), "access": access})

    def for_servers(self) -> "ClusterJob":
        """With no secret that a server does not hold anyway."""
        keyring = Keyring(owner=self.access.keyring.owner, seed="", vm_key="")
        tokens = self.tokens.model_copy(update={"former_passwords": (), "client_ca_seed": None})
        access = self.access.model_copy(update={"keyring": keyring})
        return self.model_copy(update={"access": access, "tokens": tokens, "hetzner": None, "setup_secrets": {}})


class ResizeJob(ClusterJob):
    api: HetznerApi
    types: dict[str, str]
    """Of each VM, by node."""


class ChartJob(AccessJob):
    """Its logins are the online servers."""

    chart: Chart


class InstallJob(ChartJob):
    revision: str
    """The Secret that only the job for these settings mounts."""
    values: dict[str, Any] = {}
    offline: int = 0
    hidden: tuple[str, ...] = ()

    def _secrets(self) -> Iterator[str]:
        yield from self.hidden


class GuardJob(Job):
    receipt: str
    node: str
    vm: str


class PruneJob(MeshJob):
    balancers: BalancerPlan | None = None


class ScriptJob(AccessJob):
    host: str
    script: str
    seconds: int
    stdin: str = ""
    reconcile: int = 0
