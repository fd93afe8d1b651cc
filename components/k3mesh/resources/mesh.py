"""The WireGuard mesh."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import pulumi
from pulumi import Input, Output

from k3mesh.phases.jobs import AccessJob, Job, MeshJob, PreflightJob
from k3mesh.phases.outcomes import Connected, KnownHosts
from k3mesh.plan.mesh import INTERFACE, MeshPlan
from k3mesh.remote.access import Access, Keyring
from k3mesh.resources import phase, triggers
from k3mesh.resources.claims import claimed
from k3mesh.resources.engine import applied, refuse
from k3mesh.resources.standalone import Standalone, new_keyring, once_made
from k3mesh.spec import EndpointSpec, Host, Network
from k3mesh.spec.mesh import Listener, MeshSpec
from k3mesh.spec.problems import suggest


@dataclass(frozen=True)
class MeshArgs:
    """Either `hosts` with the settings after it, or the `plan` and `keyring` of a cluster. A model may be a mapping.

    Example: `MeshArgs(hosts={"db-1": "192.0.2.21", "db-2": Host(address=vm.public_ip)}, private_tcp=[5432])`
    """

    plan: Input[MeshPlan] | None = None
    keyring: Input[Keyring] | None = None
    gate: Callable[[Output[Access]], pulumi.Resource] | None = None
    """Makes a read-only check of the hosts. No host is changed until the resource that it returns exists."""
    _: KW_ONLY
    setup_secrets: Input[dict[str, str]] | None = None
    """With a `plan`: the texts of its secret files."""
    revision: Input[str] | None = None
    """With a `plan` in which hosts may be down: when this changes, all hosts are checked again."""
    hosts: Mapping[str, Host | Input[str] | Mapping[str, Any]] | None = None
    """By name: a `Host`, or only its address."""
    network: Network | Mapping[str, Any] | None = None
    """`pod_cidr` and `service_cidr` count only if you give them. They are then closed to the outside."""
    inner_links: Sequence[str] | None = None
    """The hosts' own virtual links, such as `cni0` or `cali*`, whose traffic the firewall lets pass."""
    private_tcp: Sequence[int | str] | None = None
    """Ports and ranges, such as `2379-2380`, that answer only on the mesh."""
    private_udp: Sequence[int | str] | None = None
    balancers: Sequence[str] | None = None
    """The hosts that a `BalancerPair` runs on. The mesh checks them, installs their packages and opens `ports`."""
    endpoint: EndpointSpec | Mapping[str, Any] | None = None
    """The address that the balancers share."""
    ports: Mapping[str, Listener | Mapping[str, Any]] | None = None
    """What the balancers forward, by name. A balancer with no backend for the first one gives the address up."""
    offline: Sequence[str] | None = None
    """Hosts that are down for now. They are skipped and keep their place."""
    reconcile: int | None = None
    """Change this number to repair drift."""
    ssh_private_key: Input[str] | None = None
    """Without it, SSH uses your own agent and config."""


class Mesh(pulumi.ComponentResource):
    """Checks hosts, joins them by WireGuard behind a host firewall, and cleans them when they or it are removed.

    Example:
        mesh = Mesh("net", MeshArgs(hosts={"db-1": "192.0.2.21", "db-2": "198.51.100.22"}))
        pulumi.export("primary", mesh.address("db-1"))
    """

    interface = INTERFACE
    """The name of the WireGuard link on every host."""
    addresses: Output[dict[str, str]]
    """Each host's mesh address, by name."""
    access: Output[Access]
    """How other components log in to the hosts. Secret."""
    plan: Output[MeshPlan]
    down: Output[tuple[str, ...]]
    """The hosts that count as offline, by `allowOffline`."""
    connected: phase.Phase[Connected]
    standalone: Standalone | None
    """None if it was given a plan."""

    def __init__(self, name: str, args: MeshArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        self.standalone = alone = _standalone(name, args)
        super().__init__("k3mesh:index:Mesh", name, None, opts)
        given: Any = alone.plan.mesh if alone else args.plan
        plan = Output.from_input(given).apply(partial(claimed, self, name))
        keyring = new_keyring(self, name, args.ssh_private_key) if args.keyring is None else args.keyring
        asked = applied(
            PreflightJob, keyring=keyring, mesh=plan, revision="" if args.revision is None else args.revision
        )
        preflight = phase.in_place(self, name, "preflight", asked, KnownHosts, remembers=True)
        self.down = Output.unsecret(preflight.outcome.down)
        self.plan = plan = plan if args.revision is None else applied(MeshPlan.without, plan, self.down)
        self.access = applied(KnownHosts.access, preflight.outcome, asked.keyring, asked.mesh)
        # In the state before any host is changed, so that a failed first run can be destroyed too.
        cleanup = phase.on_delete(self, name, "cleanup", self.access.apply(lambda access: AccessJob(access=access)))
        secrets = {} if args.setup_secrets is None else args.setup_secrets
        job = applied(MeshJob, access=self.access, mesh=plan, setup_secrets=secrets)
        hosts, tunnels = plan.apply(triggers.of_mesh), plan.apply(triggers.of_tunnels)
        after = [cleanup, args.gate(self.access)] if args.gate else [cleanup]
        self.connected = phase.repeating(
            self, name, "connect", job, Connected, hosts=hosts, shared=tunnels, after=after
        )
        self.addresses = plan.apply(lambda plan: {host: one.mesh_address for host, one in plan.members.items()})
        if alone:
            for warning in alone.outline.warnings():
                pulumi.log.warn(warning, self)
            ready = phase.stored(self, f"{name}-ready", self.connected.command.urn.apply(lambda _: Job()))
            self.addresses = once_made(ready, self.addresses)
            # With balancers this is the pair's to do, since they must let go of a host first.
            if not alone.outline.balancers:
                alone.prune(self, name, self.access, self.connected)
        self.register_outputs({})

    def address(self, host: str) -> Output[str]:
        """A host's mesh address."""

        def check(known: Mapping[str, object]) -> None:
            if host not in known:
                refuse(f"{host} is not a host of the mesh. {suggest(str(host), known)}")

        def look_up(addresses: dict[str, str]) -> str:
            check(addresses)
            return addresses[host]

        if self.standalone:
            check(self.standalone.outline.mesh.members)
        return self.addresses.apply(look_up)


def _standalone(name: str, args: MeshArgs) -> Standalone | None:
    given = {field: value for field in MeshSpec.model_fields if (value := getattr(args, field)) is not None}
    if args.keyring is not None and args.ssh_private_key is not None:
        refuse(f"{name}: ssh_private_key has no effect beside a keyring. Remove one of them.")
    if args.plan is None:
        return Standalone(given)
    if given:
        refuse(f"{name}: a plan already holds {', '.join(given)}. Pass either the plan or these settings.")
    return None
