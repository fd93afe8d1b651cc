"""What to set up on a balancer that someone else runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from k3mesh.plan.balancers import Frontend
from k3mesh.plan.build import Plan


@dataclass(frozen=True)
class Wanted:
    """One port, passed through without ending TLS."""

    name: str
    protocol: str
    port: int
    backends: dict[str, str]
    """Each node's own address, by name."""
    backend_port: int
    check: str
    proxy_protocol: bool


def wanted_ports(plan: Plan) -> Iterator[Wanted]:
    """Nothing if k3mesh runs the balancers."""
    for frontend in () if plan.balancers.balancers else (*plan.balancers.frontends, *plan.balancers.udp):
        members = (plan.mesh.members[name] for name in frontend.backends)
        backends = {member.name: member.site_address or member.addresses[0] for member in members}
        # Traefik takes connections with and without the header, but only from sources that it trusts.
        untrusted = frontend.plain_check is not None and not (plan.ingress and plan.ingress.trusted)
        proxied = frontend.proxy_protocol and not untrusted
        protocol, check = ("udp", "ping") if frontend in plan.balancers.udp else ("tcp", _check(frontend))
        yield Wanted(frontend.name, protocol, frontend.port, backends, frontend.backend_port, check, proxied)


def _check(frontend: Frontend) -> str:
    if frontend.quick_check:
        return f"HTTPS GET {frontend.quick_check}, certificate not verified"
    return f"HTTP GET {check.path} on port {check.port}" if (check := frontend.plain_check) else "TCP connect"
