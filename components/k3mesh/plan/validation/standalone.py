"""Meshes and listeners that cannot work, each with its key path and fix."""

from collections.abc import Iterable, Iterator
from ipaddress import ip_interface

from pydantic.alias_generators import to_camel

from k3mesh.plan.mesh import METRICS_PORT
from k3mesh.plan.nodes import Node
from k3mesh.plan.validation.layouts import duplicates, overlaps
from k3mesh.spec import EndpointSpec, Problem
from k3mesh.spec.mesh import Listener, MeshSpec
from k3mesh.spec.pools import MOST_NODES
from k3mesh.spec.problems import abridge, suggest


def inner_ranges(spec: MeshSpec) -> dict[str, str]:
    """Only those that were given: the defaults are a Cluster's."""
    network = spec.network
    fields = {"pod_cidr": "network.podCidr", "service_cidr": "network.serviceCidr"}
    return {path: getattr(network, field) for field, path in fields.items() if field in network.model_fields_set}


def mesh_problems(spec: MeshSpec, nodes: list[Node]) -> Iterator[Problem]:
    if not 1 <= len(nodes) <= MOST_NODES:
        yield Problem("hosts", f"must name 1 to {MOST_NODES} hosts, not {len(nodes)}.")
    for name, host in spec.hosts.items():
        for key in (key for key in ("labels", "taints") if getattr(host, key)):
            yield Problem(f"hosts.{name}.{key}", "has no effect in a mesh. Remove it.")
    yield from _unknown_hosts(spec, "offline", spec.offline)
    for kind, names in (("host", spec.hosts), ("balancer", spec.balancers)):
        if names and set(names) <= set(spec.offline):
            yield Problem("offline", f"lists every {kind}, but a change needs one. Bring one back, or add one.")
    yield from duplicates(nodes)
    yield from _range_problems(spec, nodes)
    if spec.balancers or spec.ports or spec.endpoint != EndpointSpec():
        yield from _balancer_problems(spec, nodes)


def _unknown_hosts(spec: MeshSpec, path: str, names: Iterable[str]) -> Iterator[Problem]:
    for name in (name for name in names if name not in spec.hosts):
        yield Problem(path, f"{name} is not one of hosts. {suggest(name, spec.hosts)}")


def _range_problems(spec: MeshSpec, nodes: list[Node]) -> Iterator[Problem]:
    yield from overlaps({"network.meshCidr": spec.network.mesh_cidr, **inner_ranges(spec)}, nodes, spec.endpoint.vip)
    if inner_ranges(spec) and not spec.inner_links:
        text = "is missing, so the firewall would cut the pods off. Name their links, like cni0, flannel.1 or cali*."
        yield Problem("innerLinks", text)


def _balancer_problems(spec: MeshSpec, nodes: list[Node]) -> Iterator[Problem]:
    endpoint = spec.endpoint
    needed = {
        "balancers": (spec.balancers, "Name the hosts that run HAProxy, like [lb-1, lb-2]."),
        "ports": (spec.ports, "Give the balancers a port to forward, like {api: {port: 6443, backends: [cp-1]}}."),
        "endpoint.vip": (endpoint.vip, "Give the balancers a free address on their segment, like 192.0.2.100/24."),
    }
    yield from (Problem(path, f"is missing. {fix}") for path, (given, fix) in needed.items() if not given)
    yield from _unknown_hosts(spec, "balancers", spec.balancers)
    if "port" in endpoint.model_fields_set:
        yield Problem("endpoint.port", "has no effect here. Remove it; each entry of ports has its own.")
    for field in sorted(endpoint.model_fields_set & {"address", "move_command", "balancer_cidrs"}):
        yield Problem(f"endpoint.{to_camel(field)}", "is for a Cluster. Remove it; a Mesh moves its vip by VRRP.")
    if endpoint.ipv6:
        yield Problem("endpoint.ipv6", "is for a Cluster at Hetzner. Remove it; endpoint.vip may be IPv6.")
    for node in (node for node in nodes if endpoint.vip and ip_interface(endpoint.vip).ip in node.own_ips):
        yield Problem("endpoint.vip", f"is the own address of {node.name}. The VIP must be a free address: pick one.")
    taken = {node.detail("port") or 22: f"SSH on {node.name}" for node in nodes if node.name in spec.balancers}
    taken[METRICS_PORT] = "HAProxy's metrics"
    for name, listener in spec.ports.items():
        path = f"ports.{name}"
        if (owner := taken.setdefault(listener.port, path)) != path:
            yield Problem(f"{path}.port", f"{listener.port} is taken by {owner}. Pick another.")
        yield from _listener_problems(spec, path, listener)


def _listener_problems(spec: MeshSpec, path: str, listener: Listener) -> Iterator[Problem]:
    if not listener.backends:
        yield Problem(f"{path}.backends", "is empty. Name the hosts that serve this port.")
    yield from _unknown_hosts(spec, f"{path}.backends", listener.backends)
    target = listener.backend_port
    stacked = [name for name in listener.backends if name in spec.balancers]
    if stacked and any(other.port == target for other in spec.ports.values()):
        text = f"HAProxy has port {target} on {abridge(stacked)}, so no backend can. Make port and targetPort differ."
        yield Problem(f"{path}.targetPort", text)
    if listener.https_check and listener.http_check:
        yield Problem(f"{path}.httpCheck", "cannot go with httpsCheck. Keep one.")
    if listener.https_check and listener.proxy_protocol:
        yield Problem(f"{path}.proxyProtocol", "cannot go with httpsCheck. Use httpCheck, or no check.")
    if listener.thorough_check and not listener.https_check:
        yield Problem(f"{path}.thoroughCheck", "has no effect without httpsCheck. Add that, or rename this one.")
