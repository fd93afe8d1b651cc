"""Which addresses a node takes for itself, above all when it is not told."""

import json
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from .process import Fatal, run


@dataclass
class Interface:
    name: str
    addresses: list  # global ones, IPv4 first
    mtu: int = 1500
    has_default_route: bool = False


@dataclass
class Addresses:
    node_ips: list
    advertised: str
    flannel: Interface

    @property
    def node_ip(self):
        return self.node_ips[0]


def host_interfaces():
    routes = [route for family in ("-4", "-6") for route in json.loads(run("ip", "-j", family, "route"))]
    defaults = {route.get("dev") for route in routes if route["dst"] == "default"}
    return [
        Interface(
            link["ifname"],
            [address["local"] for address in link["addr_info"] if address["scope"] == "global"],
            link["mtu"],
            link["ifname"] in defaults,
        )
        for link in json.loads(run("ip", "-j", "address"))
    ]


def choose(settings, interfaces):
    usable = [interface for interface in interfaces if interface.addresses]
    if name := settings.get("flannel-iface"):
        flannel = next((interface for interface in usable if interface.name == name), None)
        if not flannel:
            raise Fatal(f"unable to find interface {name} with a global address")
    else:  # node-ip has no say in this
        flannel = next((interface for interface in usable if interface.has_default_route), None)
        if not flannel:
            raise Fatal("unable to select an IP from default routes")
    node_ips = settings.list("node-ip") or flannel.addresses[:1]
    advertised = settings.get("advertise-address") or (settings.list("node-external-ip") or node_ips)[0]
    return Addresses(node_ips, advertised, flannel)


def check_families(node_ips, cluster_cidrs):
    if {ip_network(cidr).version for cidr in cluster_cidrs} - {ip_address(ip).version for ip in node_ips}:
        raise Fatal(f"cluster-cidr: {cluster_cidrs} and node-ip: {node_ips}, must share the same IP version")


def host_port(host, port):
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
