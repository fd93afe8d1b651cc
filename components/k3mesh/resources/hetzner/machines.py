"""Everything at Hetzner: VMs, their firewalls and placement groups, and the floating IPs."""

from collections.abc import Sequence
from functools import partial
from ipaddress import ip_interface
from typing import Any

import pulumi
import pulumi_hcloud as hcloud
from pulumi import Input, Output, ResourceOptions

from k3mesh.plan import Provisioned, Vm
from k3mesh.plan.hetzner.machines import CLUSTER_LABEL, HetznerPlan, Rule
from k3mesh.remote import keys
from k3mesh.remote.access import Keyring
from k3mesh.render.hetzner.cloud_init import user_data
from k3mesh.resources import phase
from k3mesh.resources.engine import applied, refuse, start_registering
from k3mesh.resources.hetzner import advice
from k3mesh.resources.hetzner.arguments import HetznerMachinesArgs
from k3mesh.resources.hetzner.checks import HetznerChecks

# A change to any of these would replace a VM, cut its power, or fail while it runs.
_FROZEN = ["image", "sshKeys", "userData", "serverType", "location", "placementGroupId", "publicNets"]
_ROLE_LABEL = "k3mesh.io/role"


class HetznerMachines(pulumi.ComponentResource):
    """Creates a cluster's VMs, closed by default and verified from the first connection. No edit replaces one.

    Example: `HetznerMachines("cloud", base.machines_args(), pulumi.ResourceOptions(parent=base))`
    """

    provisioned: Output[Provisioned]

    def __init__(self, name: str, args: HetznerMachinesArgs, opts: ResourceOptions | None = None) -> None:
        super().__init__("k3mesh:index:HetznerMachines", name, None, opts)
        start_registering()
        plan, api = args.plan, Output.from_input(args.api)
        self._prefix, self._plan, self._keyring = name, plan, Output.from_input(args.keyring)
        self._on_vm = args.on_vm
        self._labels = {CLUSTER_LABEL: plan.cluster}
        # Its own provider, so that the VMs and the balancers' failover use the same project.
        token: Output[str] = Output.secret(api.apply(lambda api: api.token))
        provider = hcloud.Provider(
            f"{name}-provider",
            token=token,
            endpoint=Output.unsecret(api.apply(lambda api: api.endpoint)),
            opts=ResourceOptions(parent=self),
        )
        self._checks = HetznerChecks(name, plan, api)
        advised = ResourceOptions(hooks=advice.hooks(name, plan, self._checks.finished))
        self._options = ResourceOptions(parent=self, provider=provider, hooks=self._checks.hooks()).merge(advised)
        self._ssh_key = hcloud.SshKey(
            f"{name}-key",
            name=plan.cluster,
            public_key=Output.unsecret(self._keyring.apply(lambda keyring: keys.public_key(keyring.vm_key))),
            labels=self._labels,
            # Its replacement would draw the VMs in. After a rotation they get their key in their user data.
            opts=self._options.merge(ResourceOptions(delete_before_replace=True, ignore_changes=["publicKey"])),
        )
        self._groups = {
            group: hcloud.PlacementGroup(
                f"{name}-group-{group}",
                name=f"{plan.cluster}-{group}",
                type="spread",
                labels=self._labels,
                opts=self._options,
            )
            for group in sorted({vm.placement_group for vm in plan.vms.values() if vm.placement_group})
        }

        self._floating_ips: list[hcloud.FloatingIp] = []
        self._servers: dict[str, hcloud.Server] = {}
        self._firewalls: list[hcloud.Firewall] = []
        floating = Output.all(*map(self._floating_ip, plan.floating_ip_types))
        vms = self._all_vms(args)
        made = Output.all(Output.all(**vms), floating, *(firewall.urn for firewall in self._firewalls)).apply(
            lambda both: Provisioned(vms=both[0], floating_ips=dict(both[1]))
        )
        self.provisioned = phase.funnelled(self, f"{name}-made", made)
        self.register_outputs({})

    def _all_vms(self, args: HetznerMachinesArgs) -> dict[str, Output[Vm]]:
        """Agents come last, so that an account's limit leaves a cluster that can run without them."""
        plan = self._plan
        balancers, servers, agents = (
            [node for node, vm in plan.vms.items() if vm.role == role] for role in ("balancer", "server", "agent")
        )

        def sources(vms: dict[str, Output[Vm]]) -> Output[tuple[str, ...]]:
            made = Output.all(**vms).apply(lambda vms: Provisioned(vms=dict(vms or {}), floating_ips={}))
            return args.api_sources(made)

        known, fronts = sources({}), dict[str, Output[Vm]]()
        resolved = Output.from_input(plan if args.resolved is None else args.resolved)
        if balancers:
            firewall = self._firewall("balancers", applied(HetznerPlan.balancer_rules, resolved, known))
            fronts = {node: self._vm(node, firewall) for node in balancers}
        if not servers and not agents:
            return fronts
        firewall = self._firewall("nodes", resolved.apply(HetznerPlan.node_rules))
        nodes = {node: self._vm(node, firewall) for node in servers}
        first = list(self._servers.values())
        nodes |= {node: self._vm(node, firewall, after=first) for node in agents}
        if plan.balancing_role == "server":
            # By label, so that servers which leave the plan or stop balancing keep it until the address has moved.
            selector = hcloud.FirewallApplyToArgs(label_selector=f"{CLUSTER_LABEL}={plan.cluster},{_ROLE_LABEL}=server")
            self._firewall("endpoint", sources(nodes).apply(plan.endpoint_rules), apply_tos=[selector])
        elif balancers:
            # The balancers' first firewall cannot list VMs that come after them.
            rules = applied(plan.joining_rules, sources(nodes), known)
            targets = [hcloud.FirewallApplyToArgs(server=self._servers[node].id.apply(int)) for node in balancers]
            self._firewall("joining", rules, apply_tos=targets)
        return nodes | fronts

    def _firewall(self, kind: str, rules: Input[list[Rule]], **inputs: Any) -> hcloud.Firewall:
        firewall = hcloud.Firewall(
            f"{self._prefix}-firewall-{kind}",
            name=f"{self._plan.cluster}-{kind}",
            labels=self._labels,
            rules=Output.from_input(rules).apply(_rule_arguments),
            opts=self._options,
            **inputs,
        )
        self._firewalls.append(firewall)
        return firewall

    def _protected(self, ignored: list[str]) -> ResourceOptions:
        return self._options.merge(ResourceOptions(ignore_changes=ignored, protect=self._plan.delete_protection))

    def _vm(self, node: str, firewall: hcloud.Firewall, after: Sequence[pulumi.Resource] = ()) -> Output[Vm]:
        planned, protected = self._plan.vms[node], self._plan.delete_protection
        cloud_config: Output[str] = Output.secret(self._keyring.apply(partial(_user_data, node)))
        server = self._servers[node] = hcloud.Server(
            f"{self._prefix}-vm-{node}",
            name=planned.name,
            server_type=planned.type,
            location=planned.location,
            image=planned.image,
            ssh_keys=[self._ssh_key.id],
            user_data=cloud_config,
            labels=self._labels | {"k3mesh.io/pool": planned.pool, _ROLE_LABEL: planned.role},
            firewall_ids=[firewall.id.apply(int)],
            # Or a refresh would take the firewall for joining, or for the endpoint, off again.
            ignore_remote_firewall_ids=None if planned.role == "agent" else True,
            placement_group_id=self._groups[planned.placement_group].id.apply(int) if planned.placement_group else None,
            delete_protection=protected,
            rebuild_protection=protected,
            # Balancers go before the floating IPs do, or they would assign them again while Pulumi deletes them.
            opts=self._protected(_FROZEN).merge(
                ResourceOptions(
                    depends_on=self._floating_ips if planned.role == self._plan.balancing_role else list(after)
                )
            ),
        )
        if self._on_vm:
            self._on_vm(node, server.id)

        def as_planned(server_id: str, server_type: str, location: str, ipv4: str, ipv6: str) -> Vm:
            self._checks.finished(planned)
            if problem := advice.frozen_edit(node, planned, server_type, location):
                refuse(problem)
            return Vm(id=server_id, ipv4=ipv4, ipv6=ipv6)

        return applied(
            as_planned, server.id, server.server_type, server.location, server.ipv4_address, server.ipv6_address
        )

    def _floating_ip(self, family: str) -> Output[tuple[str, str]]:
        """Never assigned from here: that is the elected balancer's job, and Pulumi would undo a failover."""
        wanted = self._plan.floating_ip_location or ""
        floating = hcloud.FloatingIp(
            f"{self._prefix}-floating-{family}",
            name=f"{self._plan.cluster}-{family}",
            type=family,
            home_location=wanted,
            labels=self._labels,
            delete_protection=self._plan.delete_protection,
            opts=self._protected(["homeLocation"]),
        )

        self._floating_ips.append(floating)

        def in_zone(floating_id: str, home: str, address: str) -> tuple[str, str]:
            if problem := advice.zone_change(home, wanted):
                refuse(problem)
            # An IPv6 one is a /64, of which we use the first address.
            ip = ip_interface(address).ip
            return floating_id, str(ip if ip.version == 4 else ip_interface(f"{ip}/64").network[1])

        return applied(in_zone, floating.id, floating.home_location, floating.ip_address)


def _user_data(node: str, keyring: Keyring) -> str:
    key = keys.one_use_host_key(keyring.seed, node)
    return user_data(key, keys.public_key(key), keys.public_key(keyring.vm_key) if keyring.former_vm_keys else None)


def _rule_arguments(rules: list[Rule]) -> list[hcloud.FirewallRuleArgs]:
    return [
        hcloud.FirewallRuleArgs(
            direction="in",
            protocol=rule.protocol,
            port=rule.port,
            source_ips=rule.sources,
            description=rule.description,
        )
        for rule in rules
    ]
