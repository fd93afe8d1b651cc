"""Pools of machines, and the existing hosts in them."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from k3mesh.spec.base import Deferred, MayBeDeferred, Settings, is_deferred
from k3mesh.spec.json_schema import either, reads
from k3mesh.spec.kubernetes_values import Labels, Taints
from k3mesh.spec.network_values import ONE_OR_TWO, HostAddresses, HostKey, Ip, Jump, SshUser
from k3mesh.spec.setup import Setup
from k3mesh.spec.values import (
    Boolean,
    Name,
    Port,
    RawFlags,
    Text,
    as_words,
    choice,
    distinct_names,
    matching,
    whole_number,
    words,
)

MOST_NODES = 500
NETWORK_ZONES = {
    "fsn1": "eu-central",
    "nbg1": "eu-central",
    "hel1": "eu-central",
    "ash": "us-east",
    "hil": "us-west",
    "sin": "ap-southeast",
}
_OTHER_TOOLS_ROLES = {"master": "server", "control-plane": "server", "worker": "agent", "lb": "balancer"}

Role = Literal["balancer", "server", "agent"]
Site = Annotated[str, matching(r".+", "Give the site a name, like office.")]


class Host(Settings):
    """A machine that already exists and answers SSH. Its details may be outputs of other resources.

    Example: `Host(address=vm.public_ip, user="ubuntu", generation=vm.id)`
    """

    address: Annotated[HostAddresses | Deferred, MayBeDeferred] = Field(
        description="An address or name, or a list of one IPv4 and one IPv6 address. SSH uses the first.",
        examples=["192.0.2.10"],
    )
    user: Annotated[SshUser | Deferred, MayBeDeferred] | None = Field(
        None, description="SSH user: root, or one with passwordless sudo. Else the pool's, your SSH config's, or root."
    )
    port: Annotated[Port | Deferred, MayBeDeferred] | None = Field(
        None, description="SSH port. Else the pool's, your SSH config's, or 22."
    )
    jump: Annotated[Jump | Deferred, MayBeDeferred] | None = Field(
        None, description="SSH jump host (bastion), as `[user@]host[:port]`. Else the pool's or your SSH config's."
    )
    host_key: Annotated[HostKey | Deferred, MayBeDeferred] | None = Field(
        None, description="The public host key. Else the one in your `known_hosts`, or the first one seen, is pinned."
    )
    site: Site | None = Field(None, description="Hosts of one site dial each other directly, even behind NAT.")
    site_address: Annotated[Ip | Deferred, MayBeDeferred] | None = Field(
        None, description="The address that hosts of the same site dial."
    )
    nat: Boolean | None = Field(None, description="True if other sites cannot dial this host.")
    open_firewall: Boolean | None = Field(
        None, description="True lets k3mesh add the rules that it needs to ufw or firewalld, and remove them again."
    )
    mesh_address: Ip | None = Field(None, description="Its address in the mesh. Needed only after a collision.")
    generation: Annotated[Text | Deferred, MayBeDeferred] = Field(
        "0", description="Change this number after reinstalling the host: it is trusted anew and rejoins."
    )
    labels: Labels = Field({}, description="Node labels, on top of the pool's.")
    taints: Taints = Field((), description="Node taints, on top of the pool's.")


@reads(lambda hosts: hosts | {"additionalProperties": either(hosts["additionalProperties"], ONE_OR_TWO)})
def bare_addresses(hosts: object) -> object:
    if not isinstance(hosts, Mapping):
        raise ValueError("must map each node's name to its details, like {node-1: {address: 192.0.2.10}}.")
    return {
        name: {"address": host} if isinstance(host, str | list | None) or is_deferred(host) else host
        for name, host in hosts.items()
    }


_location = choice(*NETWORK_ZONES)


@reads(as_words({"type": "array", "items": _location.takes}))
def _locations(value: object) -> object:
    if not (listed := tuple(map(_location, words(value)))):
        raise ValueError("is empty. Name one, like fsn1.")
    return listed if listed[1:] else listed[0]


class Pool(Settings):
    """Machines of one role: Hetzner VMs (`count`, `type`, `location`) or existing `hosts`.

    Example: `Pool(role="server", count=3, type="cpx22", location="fsn1")`
    """

    role: Annotated[Role, choice("balancer", "server", "agent", mistaken=_OTHER_TOOLS_ROLES)] = Field(
        description="`balancer`, `server` (control plane) or `agent` (worker).", examples=["server"]
    )
    count: Annotated[int, whole_number(0, MOST_NODES)] | None = Field(
        None, description="How many Hetzner VMs. They are named `<pool>-1`, `<pool>-2` and so on."
    )
    type: Annotated[str, matching(r"[a-z]+\d+[a-z0-9-]*", "Give a Hetzner type, like cpx22.")] | None = Field(
        None, description="Hetzner server type, like `cpx22`. A change resizes the VMs, one at a time."
    )
    location: Annotated[str | tuple[str, ...], _locations] | None = Field(
        None,
        description="Hetzner location, like `fsn1`; or a list, which the VMs take in turn. Fixed once a VM exists.",
    )
    without: Annotated[tuple[Name, ...], words] = Field(
        (),
        description="Names that the pool's VMs skip. This removes a chosen VM; `count` still says how many there are.",
    )
    image: Annotated[str, matching(r"[a-z0-9][a-z0-9.-]*", "Give an image, like debian-12.")] | None = Field(
        None,
        description="For new VMs: Debian 12+, Ubuntu 22.04+, Rocky or Alma 9+. `ubuntu-24.04` if left out.",
    )
    mesh_block: Annotated[int, whole_number(0, 255)] | None = Field(
        None, description="Which 256th of the mesh range the VMs' addresses start in. Needed only after a collision."
    )
    hosts: Annotated[dict[Name, Host], BeforeValidator(distinct_names), bare_addresses] | None = Field(
        None, description="Existing hosts, by node name."
    )
    user: SshUser | None = Field(None, description="Default for the pool's hosts.")
    port: Port | None = Field(None, description="Default for the pool's hosts.")
    jump: Jump | None = Field(None, description="For the pool's VMs, or the default for its hosts.")
    host_key: HostKey | None = Field(None, description="Default for the pool's hosts.")
    site: Site | None = Field(None, description="Default for the pool's hosts.")
    nat: Boolean | None = Field(None, description="Default for the pool's hosts.")
    open_firewall: Boolean | None = Field(None, description="For the pool's VMs, or the default for its hosts.")
    labels: Labels = Field({}, description="Node labels, role labels included.")
    taints: Taints = Field((), description="Node taints, as `key=value:Effect`.")
    k3s: RawFlags = Field({}, alias="k3s", description="Raw k3s flags. Lists add to the cluster's.")
    setup: Setup = Field(Setup(), description="For its hosts, on top of the cluster's.")
    allow_offline: Boolean = Field(
        False, description="For agents: a host that is down counts as listed in `offline`, and does not fail the run."
    )
    airgap_images: Boolean | None = Field(None, description="Overrides the cluster's `airgapImages`.")


INHERITED_BY_HOSTS = ("user", "port", "jump", "host_key", "site", "nat", "open_firewall")
INHERITED_BY_VMS = ("jump", "open_firewall")
