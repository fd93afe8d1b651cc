"""What the state holds at Hetzner, against what a plan wants there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

from k3mesh.forecast import duration
from k3mesh.forecast.change import Step
from k3mesh.forecast.stored import Resource
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan import Plan, Provisioned, Vm, build_plan
from k3mesh.plan.hetzner.failover import HetznerFailover
from k3mesh.plan.hetzner.machines import HetznerPlan, Rule
from k3mesh.plan.network.endpoint import UNASSIGNED, UNASSIGNED_V6
from k3mesh.spec import Problem

# From ranges that no host has. A new address must differ from every old one, or its effects would not show.
_SPARE_V4, _SPARE_V6 = IPv4Address("240.0.0.1"), IPv6Address("100::1")


@dataclass(frozen=True)
class AtHetzner:
    vms: dict[str, Resource]
    """By node."""
    floating_ips: dict[str, Resource]
    """By family."""
    firewalls: dict[str, Resource]
    """By the last word of the name."""

    @classmethod
    def among(cls, resources: Mapping[str, Resource]) -> "AtHetzner":
        def named(prefix: str) -> dict[str, Resource]:
            return {name.removeprefix(prefix): one for name, one in resources.items() if name.startswith(prefix)}

        return cls(named("vm-"), named("floating-"), named("firewall-"))

    def provisioned(self, job: ClusterJob | None, wanted: HetznerPlan, *, stand_ins: bool) -> Provisioned:
        """The recorded addresses. Those that Hetzner has yet to assign are placeholders, or `stand_ins`."""
        members = job.mesh.members if job else {}
        vms = {}
        for number, name in enumerate(wanted.vms, 1):
            if name in self.vms and (member := members.get(name)) and member.login.provisioned:
                vms[name] = Vm(id=member.login.identity, ipv4=member.addresses[0], ipv6=member.addresses[1])
            elif stand_ins:
                vms[name] = Vm(id="new", ipv4=str(_SPARE_V4 + 2 * number), ipv6=str(_SPARE_V6 + number))
        failover = job.balancers.failover if job else None
        recorded = failover.floating_ips if isinstance(failover, HetznerFailover) else {}
        known = {"ipv6" if ":" in address else "ipv4": (id_, address) for id_, address in recorded.items()}
        ipv4, ipv6 = (str(_SPARE_V4), str(_SPARE_V6)) if stand_ins else (UNASSIGNED, UNASSIGNED_V6)
        new = {"ipv4": ipv4, "ipv6": ipv6}
        floating = dict(known.get(family, (family, new[family])) for family in wanted.floating_ip_types)
        return Provisioned(vms=vms, floating_ips=floating)

    def first_steps(self, plan: Plan) -> Iterator[Step]:
        if not (wanted := plan.hetzner):
            return
        for family in (family for family in wanted.floating_ip_types if family not in self.floating_ips):
            yield Step("create", (), "floating IP", family)
        known = build_plan(plan.spec).api_sources
        balancers = tuple(name for name, vm in wanted.vms.items() if vm.role == "balancer")
        nodes = tuple(name for name in wanted.vms if name not in balancers)
        if balancers and self._differs("balancers", wanted.balancer_rules(known)):
            yield Step("update", balancers, "Hetzner's firewall")
        if nodes and self._differs("nodes", wanted.node_rules()):
            yield Step("update", nodes, "Hetzner's firewall")
        orders: dict[tuple[bool, str], list[str]] = {}
        for name, vm in ((name, vm) for name, vm in wanted.vms.items() if name not in self.vms):
            orders.setdefault((vm.role == "agent", f"{vm.type} in {vm.location}"), []).append(name)
        yield from (Step("create", tuple(orders[order]), "VM", order[1]) for order in sorted(orders))
        if wanted.balancing_role == "server" and self._differs("endpoint", wanted.endpoint_rules(plan.api_sources)):
            yield Step("update", tuple(wanted.balancers), "Hetzner's firewall")
        if balancers and self._differs("joining", wanted.joining_rules(plan.api_sources, known)):
            yield Step("update", balancers, "Hetzner's firewall")

    def _differs(self, firewall: str, rules: Sequence[Rule]) -> bool:
        if firewall not in self.firewalls:
            return False
        stored = self.firewalls[firewall]["inputs"].get("rules", [])
        was = {(rule["protocol"], rule.get("port") or None, source) for rule in stored for source in rule["sourceIps"]}
        return was != {(rule.protocol, rule.port, source) for rule in rules for source in rule.sources}

    def _unwanted(self, wanted: HetznerPlan | None) -> tuple[list[str], list[str]]:
        vms, families = (wanted.vms, wanted.floating_ip_types) if wanted else ({}, ())
        return sorted(self.vms.keys() - vms.keys()), sorted(self.floating_ips.keys() - set(families))

    def last_steps(self, plan: Plan, resized: Mapping[str, str]) -> Iterator[Step]:
        """`resized` has the types of the last run, which the VMs' own state does not follow."""
        changes: dict[str, list[str]] = {}
        for name, vm in plan.hetzner.vms.items() if plan.hetzner else ():
            was = resized.get(name) or (self.vms[name]["outputs"]["serverType"] if name in self.vms else vm.type)
            if was != vm.type and name not in plan.spec.offline:
                changes.setdefault(f"{was} to {vm.type}; drained and shut down, one at a time", []).append(name)
        for change, names in changes.items():
            yield Step("resize", tuple(names), "VM", change, seconds=len(names) * duration.RESIZE_SECONDS)
        vms, families = self._unwanted(plan.hetzner)
        if vms:
            yield Step("delete", tuple(vms), "VM", "with its disk")
        yield from (Step("delete", (), "floating IP", family) for family in families)

    def refusals(self, wanted: HetznerPlan | None) -> Iterator[Problem]:
        vms, families = self._unwanted(wanted)
        protected = [name for name in vms if self.vms[name].get("protect")]
        protected += [f"the floating {family}" for family in families if self.floating_ips[family].get("protect")]
        if protected:
            text = f"keeps {', '.join(protected)} from being deleted. Turn it off in a pulumi up of its own."
            yield Problem("hetzner.deleteProtection", text)
