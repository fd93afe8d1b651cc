"""Expand pools into nodes, each with its own details and the key path that it came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import Any

from k3mesh.plan.record import Record
from k3mesh.spec import ClusterSpec, Host, Pool
from k3mesh.spec.base import is_deferred
from k3mesh.spec.network_values import IpAddress, literal
from k3mesh.spec.pools import INHERITED_BY_HOSTS, INHERITED_BY_VMS

PENDING = "<pending>"


def setting_paths(node_path: str, *keys: str) -> tuple[str, ...]:
    """Where a node may get these settings from: its own entry, or its pool's."""
    return tuple(f"{path}.{key}" for path in (node_path, node_path.partition(".hosts.")[0]) for key in keys)


class Vm(Record):
    id: str
    ipv4: str
    ipv6: str


class Provisioned(Record):
    """What Hetzner has assigned."""

    vms: dict[str, Vm]
    floating_ips: dict[str, str]
    """Address by id, IPv4 first."""


@dataclass(frozen=True)
class Node:
    name: str
    pool_name: str
    pool: Pool
    host: Host | None
    """None for a Hetzner VM."""
    addresses: tuple[str, ...]
    identity: str
    """Changes when the machine behind the name is a new one."""
    carries_endpoint: bool = False
    """A server of a cluster that has no other balancer."""

    @property
    def role(self) -> str:
        return self.pool.role

    @property
    def balances(self) -> bool:
        return self.role == "balancer" or self.carries_endpoint

    @property
    def number(self) -> int:
        """Of a VM, in its pool."""
        return int(self.name.rpartition("-")[2])

    @property
    def location(self) -> str:
        """Empty for an existing host. It follows from the number, so that no other VM's coming or going moves it."""
        listed = () if self.host else self.pool.location or ()
        return listed if isinstance(listed, str) else listed[(self.number - 1) % len(listed)] if listed else ""

    @property
    def path(self) -> str:
        return f"pools.{self.pool_name}.hosts.{self.name}" if self.host else f"pools.{self.pool_name}"

    def key(self, name: str) -> str:
        return f"{self.path}.{name}" if self.host else self.path

    def detail(self, field: str) -> Any:
        """The host's setting, or else its pool's. None while it is another resource's output."""
        value = getattr(self.host, field, None)
        if value is None and field in (INHERITED_BY_HOSTS if self.host else INHERITED_BY_VMS):
            value = getattr(self.pool, field)
        return None if is_deferred(value) else value

    @property
    def taints(self) -> tuple[str, ...]:
        """A taint is known by its key and effect, so a host's replaces its pool's."""
        written = (*self.pool.taints, *(self.detail("taints") or ()))
        return tuple(sorted({(_taint_key(taint), taint.rpartition(":")[2]): taint for taint in written}.values()))

    @property
    def repelling_taints(self) -> set[str]:
        """The keys of those that keep pods away."""
        return {_taint_key(taint) for taint in self.taints if not taint.endswith(":PreferNoSchedule")}

    @cached_property
    def ips(self) -> list[IpAddress]:
        return [ip for ip in map(literal, self.addresses) if ip]

    @cached_property
    def own_ips(self) -> list[IpAddress]:
        """With the address that it has inside its site."""
        inside = literal(self.detail("site_address") or "")
        return [*self.ips, inside] if inside and inside not in self.ips else self.ips


def _taint_key(taint: str) -> str:
    return taint.partition("=")[0].partition(":")[0]


def expand(spec: ClusterSpec, provisioned: Provisioned | None) -> list[Node]:
    vms = provisioned.vms if provisioned else {}
    nodes = [node for name, pool in spec.pools.items() for node in _pool_nodes(name, pool, vms)]
    if not spec.endpoint.address and not any(node.role == "balancer" for node in nodes):
        nodes = [replace(node, carries_endpoint=node.role == "server") for node in nodes]
    return sorted(nodes, key=lambda node: node.name)


def vm_names(pool_name: str, pool: Pool) -> list[str]:
    names = (name for number in count(1) if (name := f"{pool_name}-{number}") not in pool.without)
    return list(islice(names, (pool.count or 0) if pool.hosts is None else 0))


def _pool_nodes(pool_name: str, pool: Pool, vms: Mapping[str, Vm]) -> Iterator[Node]:
    for name, host in (pool.hosts or {}).items():
        addresses = host.address if isinstance(host.address, tuple) else (PENDING,)
        identity = host.generation if isinstance(host.generation, str) else PENDING
        yield Node(name, pool_name, pool, host, addresses, identity)
    for name in vm_names(pool_name, pool):
        vm = vms.get(name)
        yield Node(name, pool_name, pool, None, (vm.ipv4, vm.ipv6) if vm else (PENDING,), vm.id if vm else PENDING)
