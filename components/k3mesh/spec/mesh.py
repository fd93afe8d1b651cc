"""A mesh on its own, with the ports that its balancers forward."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field, ValidationError

from k3mesh.spec.base import Settings
from k3mesh.spec.cluster import EndpointSpec, Network
from k3mesh.spec.network_values import Cidr
from k3mesh.spec.pools import Host, bare_addresses
from k3mesh.spec.problems import Refusal
from k3mesh.spec.reading import explain
from k3mesh.spec.values import Boolean, Counter, Name, Port, distinct_names, matching, shown, text, words


def _port_range(value: object) -> str:
    found = re.fullmatch(r"(\d{1,5})(?: *- *(\d{1,5}))?", text(value))
    if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]) <= 65535:
        raise ValueError(f"{shown(value)} is not a port or a range of ports. Write it like 10250 or 2379-2380.")
    return "-".join(dict.fromkeys(str(int(end)) for end in found.groups() if end))


_PATH = matching(r"/[A-Za-z0-9_.~/?&=:,+-]*", "Give a path with no blanks, quotes or %, like /readyz.", lower=False)
_LINK = matching(r"[A-Za-z0-9_.-]{1,14}[A-Za-z0-9_.*-]?", "Name a link, like cni0 or cali*.", lower=False)
CheckPath = Annotated[str, _PATH]
Names = Annotated[tuple[Name, ...], words]
PortRanges = Annotated[tuple[Annotated[str, BeforeValidator(_port_range)], ...], words]


class Listener(Settings):
    """A TCP port of the balancers, and where it leads. Without a check, a backend that accepts connections is up.

    Example: `Listener(port=6443, backends=["cp-1", "cp-2", "cp-3"], https_check="/readyz")`
    """

    port: Port = Field(description="The port on the balancers.")
    backends: Names = Field(description="The hosts that serve it, by name.")
    target_port: Port | None = Field(default=None, description="The port on the backends, if it is another.")
    allow_cidrs: Annotated[tuple[Cidr, ...], words] = Field(
        default=(), description="Who may connect, beside the mesh's own hosts."
    )
    https_check: CheckPath | None = Field(
        default=None, description="A path that must answer 200 over HTTPS. A backend that fails loses its sessions."
    )
    thorough_check: CheckPath | None = Field(
        default=None, description="A second HTTPS path, asked patiently. It only steers new connections."
    )
    http_check: CheckPath | None = Field(default=None, description="A path that must answer 200 over plain HTTP.")
    proxy_protocol: Boolean = Field(default=False, description="Tell backends the client's address.")

    @property
    def backend_port(self) -> int:
        return self.target_port or self.port


class MeshSpec(Settings):
    """The fields of `MeshArgs`, once they are checked."""

    hosts: Annotated[dict[Name, Host], BeforeValidator(distinct_names), bare_addresses]
    network: Network = Network()
    inner_links: Annotated[tuple[Annotated[str, _LINK], ...], words] = ()
    private_tcp: PortRanges = ()
    private_udp: PortRanges = ()
    balancers: Names = ()
    endpoint: EndpointSpec = EndpointSpec()
    ports: Annotated[dict[Name, Listener], BeforeValidator(distinct_names)] = {}
    offline: Names = ()
    reconcile: Counter = 0


def read_mesh_spec(written: Mapping[str, object]) -> MeshSpec:
    try:
        return MeshSpec.model_validate(written)
    except ValidationError as invalid:
        raise Refusal(explain(error, MeshSpec) for error in invalid.errors()) from None
