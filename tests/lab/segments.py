"""The lab's address plan: which segment an address is on, and how a host there is set up."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from tests.lab.shell import LabError

OPERATOR = ["198.51.100.7", "2001:db8:5::7"]
SERVICES = ["198.51.100.2", "2001:db8:5::2"]
MIRROR_URL = f"http://{SERVICES[0]}:8080"
HCLOUD_URL = f"http://{SERVICES[0]}:8081/v1"

# The router has the first address of each.
BRIDGES = {
    "shared": [ip_network("192.0.2.0/24"), ip_network("2001:db8:1::/64")],
    "elsewhere": [ip_network("198.51.100.0/25"), ip_network("2001:db8:5::/64")],
    "mapped": [ip_network("172.20.0.128/25")],
}
MAPPED_PUBLIC = ip_network("198.51.100.128/25")
MAPPED_PRIVATE = BRIDGES["mapped"][0]
SITES = ip_network("192.168.0.0/16")
SITE_OUTSIDE = [f"198.51.100.{number}" for number in range(100, 127)]
CLOUD_GATEWAYS = ["172.31.1.1", "fe80::1"]


@dataclass
class Link:
    """One interface of a host. With no bridge it is point to point with the router."""

    bridge: str | None
    addresses: list = field(default_factory=list)
    gateways: list = field(default_factory=list)
    port: str = ""  # The name of its other end, in the router.


def links_for(addresses):
    """One link for each segment that these addresses are on."""
    links = {}
    for address in addresses:
        bridge, own, network = _place(address)
        link = links.setdefault(bridge, Link(bridge))
        link.addresses.append(f"{own}/{network.prefixlen}")
        link.gateways.append(str(network[1]))
    return list(links.values())


def _place(text):
    try:
        address = ip_address(text)
    except ValueError:
        raise LabError(f"the lab has no DNS, so {text!r} must be an IP address") from None
    if address in MAPPED_PUBLIC:
        address = MAPPED_PRIVATE[int(address) - int(MAPPED_PUBLIC[0])]
    segments = [(bridge, network) for bridge, networks in BRIDGES.items() for network in networks]
    if address in SITES:
        segments.append((f"site{address.packed[2]}", ip_network(f"{address}/24", strict=False)))
    for bridge, network in segments:
        if address in network:
            if address in (network[0], network[1], network[-1]) or str(address) in OPERATOR + SERVICES + SITE_OUTSIDE:
                raise LabError(f"the lab keeps {text} for itself; pick another address")
            return bridge, address, network
    raise LabError(f"{text} is on none of the lab's segments; docs/lab.md lists them")
