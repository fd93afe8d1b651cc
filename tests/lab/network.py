"""The router, its segments and its NATs. Nothing here is linked to the machine's own network."""

import hashlib
import json
from ipaddress import ip_network

from tests.lab.segments import (
    BRIDGES,
    CLOUD_GATEWAYS,
    MAPPED_PRIVATE,
    MAPPED_PUBLIC,
    OPERATOR,
    SERVICES,
    SITE_OUTSIDE,
    Link,
)
from tests.lab.shell import LabError, locked, write

# A new namespace copies IPv4 settings from the machine, so each one that matters is set.
SYSCTLS = {
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/default/rp_filter": 0,
    "ipv4/conf/all/send_redirects": 0,
    "ipv4/conf/default/send_redirects": 0,
    "ipv6/conf/default/accept_dad": 0,
}
ONLY_ICMP = """
    chain input { type filter hook input priority 0; policy drop; meta l4proto { icmp, ipv6-icmp } accept; }
"""
ROUTER_RULES = f"""
table inet lab {{ {ONLY_ICMP} }}
table ip lab_mapped {{
    chain private {{ type filter hook prerouting priority raw; ip daddr {MAPPED_PRIVATE} iifname != mapped drop; }}
    chain inward {{
        type nat hook prerouting priority dstnat;
        dnat ip prefix to ip daddr map {{ {MAPPED_PUBLIC} : {MAPPED_PRIVATE} }}
    }}
    chain outward {{
        type nat hook postrouting priority srcnat;
        fib saddr type local accept
        snat ip prefix to ip saddr map {{ {MAPPED_PRIVATE} : {MAPPED_PUBLIC} }}
    }}
}}
"""
SITE_RULES = f"""
table inet lab {{
    {ONLY_ICMP}
    chain forward {{
        type filter hook forward priority 0; policy drop;
        iifname lan accept
        ct state established,related accept
        ip saddr {OPERATOR[0]} accept
    }}
    chain outward {{ type nat hook postrouting priority srcnat; oifname wan masquerade; }}
}}
"""


def new_namespace(name, forwards=False):
    """Shell lines that make a network namespace."""
    settings = SYSCTLS | {"ipv4/ip_forward": int(forwards), "ipv6/conf/all/forwarding": int(forwards)}
    lines = [f"echo {value} >/proc/sys/net/{key}" for key, value in settings.items()]
    if forwards:
        # A switch does not show its frames to the router's firewall.
        lines.append("for f in /proc/sys/net/bridge/bridge-nf-call-*; do [ ! -e $f ] || echo 0 >$f; done")
    return f"ip netns add {name}\nnsenter --net=/run/netns/{name} sh -ec '{'; '.join(lines)}; ip link set lo up'\n"


def lay_cable(link):
    """Shell lines that make a link. Its host's end waits, under the port's name, in the holder's empty namespace."""
    script = f"ip link add {link.port} address {mac_of(link)} type veth peer name {link.port} netns router\n"
    return script + _connect(link)


def lay_tap(link):
    """Shell lines that make a guest's link: a tap in the router, which qemu opens."""
    return f"ip -n router tuntap add {link.port} mode tap vnet_hdr\n" + _connect(link)


def mac_of(link):
    return "02:" + hashlib.sha256(link.addresses[0].encode()).digest()[:5].hex(":")


def _connect(link):
    if link.bridge:
        return f"ip -n router link set {link.port} master {link.bridge} up\n"
    script = f"ip -n router link set {link.port} up\n"
    script += f"ip -n router address add {CLOUD_GATEWAYS[0]}/32 dev {link.port}\n"
    script += f"ip -n router address add {CLOUD_GATEWAYS[1]}/64 dev {link.port}\n"
    for address in link.addresses:
        script += f"ip -n router route add {ip_network(address, strict=False)} dev {link.port}\n"
    return script


def plug(namespace, links, names=None):
    """Shell lines that move links into a namespace, as eth0 and on. The first gateway of a family is the default."""
    script, routed = "", set()
    for index, link in enumerate(links):
        device = names[index] if names else f"eth{index}"
        script += f"ip link set {link.port} netns {namespace}\nip -n {namespace} -batch - <<END\n"
        script += f"link set {link.port} name {device}\n"
        if not any(":" in address for address in link.addresses) and not names:
            script += f"link set {device} addrgenmode none\n"
        script += f"link set {device} up\n"
        script += "".join(f"address add {address} dev {device}\n" for address in link.addresses)
        for gateway in link.gateways:
            if (":" in gateway) not in routed:
                routed.add(":" in gateway)
                script += f"route add default via {gateway} dev {device}{'' if link.bridge else ' onlink'}\n"
        script += "END\n"
    return script


def _bridge(name):
    # A fixed MAC: otherwise it changes as ports come and go, and every host's ARP entry goes stale.
    mac = "06:" + hashlib.sha256(name.encode()).digest()[:5].hex(":")
    return f"ip -n router link add {name} address {mac} up type bridge mcast_snooping 0\n"


def _outside_link(port, addresses):
    networks = BRIDGES["elsewhere"][: len(addresses)]
    prefixed = [f"{address}/{network.prefixlen}" for address, network in zip(addresses, networks, strict=True)]
    return Link("elsewhere", prefixed, [str(network[1]) for network in networks], port)


class Network:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self._sites_file = sandbox.folder / "sites.json"

    def create(self):
        script = new_namespace("router", forwards=True)
        for name, networks in BRIDGES.items():
            script += _bridge(name)
            script += "".join(f"ip -n router address add {net[1]}/{net.prefixlen} dev {name}\n" for net in networks)
        for name, addresses in (("operator", OPERATOR), ("services", SERVICES)):
            link = _outside_link(name, addresses)
            script += new_namespace(name) + lay_cable(link) + plug(name, [link])
        self.sandbox.sh(script, label="making the lab's network")
        self.sandbox.sh("nft -f -", "router", input=ROUTER_RULES)
        write(self._sites_file, "{}")

    def sites(self):
        """Each site's name (site1 for 192.168.1.0/24), with its outside address."""
        return json.loads(self._sites_file.read_text())

    def ensure_site(self, site):
        with locked(self.sandbox.folder / "sites.lock"):
            if site in self.sites():
                return
            outside, prefix = self._free_outside_address(), _prefix(site)
            links = [_outside_link(f"{site}-wan", [outside]), Link(site, [f"{prefix}.1/24"], [], f"{site}-lan")]
            script = _bridge(site) + new_namespace(site, forwards=True) + "".join(map(lay_cable, links))
            script += plug(site, links, ["wan", "lan"]) + f"ip -n operator route add {prefix}.0/24 via {outside}"
            self.sandbox.sh(script, label=f"making {site}")
            self.sandbox.sh("nft -f -", site, input=SITE_RULES)
            write(self._sites_file, json.dumps(self.sites() | {site: outside}))

    def renumber_site(self, site):
        """Give a site a new outside address, as a home line gets overnight. Its NAT forgets every flow."""
        with locked(self.sandbox.folder / "sites.lock"):
            outside = self._free_outside_address()
            self.sandbox.sh(f"""
                ip -n {site} -4 address flush dev wan
                ip -n {site} address add {outside}/25 dev wan
                ip -n {site} route add default via {BRIDGES["elsewhere"][0][1]}
                ip -n operator route replace {_prefix(site)}.0/24 via {outside}
            """)
            write(self._sites_file, json.dumps(self.sites() | {site: outside}))
            return outside

    def _free_outside_address(self):
        """Always past the highest in use, so that an old address stays dead."""
        taken = max((SITE_OUTSIDE.index(address) for address in self.sites().values()), default=-1)
        if taken + 1 == len(SITE_OUTSIDE):
            raise LabError("the lab has no outside address left for a site")
        return SITE_OUTSIDE[taken + 1]


def _prefix(site):
    return f"192.168.{site.removeprefix('site')}"
