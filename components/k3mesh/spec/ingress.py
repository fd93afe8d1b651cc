"""What the balancers forward besides the API."""

from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field

from k3mesh.spec.base import Settings
from k3mesh.spec.chart_values import ChartValues
from k3mesh.spec.json_schema import WORDS_FOR_BOOLEANS, either, reads
from k3mesh.spec.network_values import Cidr
from k3mesh.spec.values import Boolean, Name, Port, boolean, choice, words

_OTHER_CONTROLLERS = dict.fromkeys(("nginx", "ingress-nginx", "haproxy", "envoy", "custom", "external"), "own")
_CONTROLLERS = ("traefik", "own", "none", "unmanaged")
_ON_OR_OFF = ({"type": "boolean"}, WORDS_FOR_BOOLEANS)


@reads(lambda clean: either(clean, *_ON_OR_OFF))
def _controller(value: object) -> str:
    with suppress(ValueError):
        return "traefik" if boolean(value) else "none"
    return choice(*_CONTROLLERS, mistaken=_OTHER_CONTROLLERS)(value)


@reads(lambda clean: either(clean, {"enum": list(_CONTROLLERS)}, *_ON_OR_OFF))
def bare_controller(value: object) -> object:
    return {"controller": value} if isinstance(value, str | bool) else value


PoolNames = Annotated[tuple[Name, ...], words]
Cidrs = Annotated[tuple[Cidr, ...], words]


class IngressSpec(Settings):
    """Ports 80 and 443 of the floating address. `ingress: false` is short for `controller: none`.

    Example: `IngressSpec(controller="own", http_port=30080, https_port=30443)`
    """

    controller: Annotated[Literal["traefik", "own", "none", "unmanaged"], _controller] = Field(
        "traefik", description="`traefik`, set up for you; `own`; `none`; or `unmanaged`, which leaves k3s's defaults."
    )
    pools: PoolNames = Field(
        (), description="The pools that run it. Else all agents, or the servers if there are none."
    )
    http_port: Port = Field(80, description="The host port or NodePort that 80 is forwarded to.")
    https_port: Port = Field(443, description="The host port or NodePort that 443 is forwarded to.")
    proxy_protocol: Boolean | None = Field(
        None,
        description="For your own controller: send the client's address by PROXY protocol. Traefik always gets it.",
    )
    allow_cidrs: Cidrs = Field((), description="Who may connect, besides admins and nodes. Everyone if left out.")
    values: ChartValues = Field({}, description="Further values for Traefik's chart.")


class ForwardSpec(Settings):
    """A further port of the endpoint.

    Example: `ForwardSpec(port=5432, pools=["db"], target_port=30432)`
    """

    port: Port = Field(description="The port at the endpoint.", examples=["5432"])
    protocol: Annotated[Literal["tcp", "udp"], choice("tcp", "udp")] = Field("tcp", description="`tcp` or `udp`.")
    pools: PoolNames = Field((), description="Where it goes. Else all agents, or the servers if there are none.")
    target_port: Port | None = Field(None, description="The host port or NodePort there. The same if left out.")
    proxy_protocol: Boolean = Field(False, description="Send the client's address by PROXY protocol.")
    allow_cidrs: Cidrs = Field((), description="Who may connect, besides admins and nodes. Everyone if left out.")


@reads(lambda clean: either(clean, {"type": "integer", "minimum": 1, "maximum": 65535}))
def bare_port(value: object) -> object:
    return {"port": value} if isinstance(value, str | int | float) else value
