"""Hetzner's network, as rules and routes for the lab's router.

A link is what `Cloud.update_network` says of one server, plus `port`: the router's end of its cable.
"""

from ipaddress import collapse_addresses, ip_network

# An address that nobody has is silent, not refused.
BLACK_HOLES = "ip route replace blackhole 203.0.113.0/24; ip route replace blackhole 2001:db8:100::/48"
NEIGHBOUR_DISCOVERY = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"
KNOWN_FLOWS = "ct state established,related accept"


def first_address(network):
    return str(ip_network(network)[1])


def floating_routes(links):
    """Each floating IP's next hop: its server's own address, so that ARP for the IP itself counts for nothing."""
    routes = {}
    for link in links:
        for address in link["floating_ips"]:
            server = link["server"]
            gateway = first_address(server["ipv6"]) if ":" in address else server["ipv4"]
            routes[address] = f"via {gateway} dev {link['port']} onlink"
    return routes


def ruleset(links):
    """One transaction that replaces the table. Flows that are established stay so.

    Packets are judged before the router's DNAT and after its SNAT, with the addresses that Hetzner would see.
    """
    sources, outbound, inbound = [], [NEIGHBOUR_DISCOVERY, KNOWN_FLOWS], [NEIGHBOUR_DISCOVERY, KNOWN_FLOWS]
    for link in links:
        coming, going = f'iifname "{link["port"]}"', f'oifname "{link["port"]}"'
        own = [address for address in (link["server"]["ipv4"], link["server"]["ipv6"]) if address]
        sources += [f"{coming} {match} accept" for match in _addresses("saddr", own + link["floating_ips"])]
        sources.append(f"{coming} drop")
        if rules := [rule for rule in link["rules"] if rule["direction"] == "out"]:
            outbound += _only(coming, rules, "daddr", "destination_ips")
        if link["filtered"]:
            rules = [rule for rule in link["rules"] if rule["direction"] == "in"]
            inbound += _only(going, rules, "saddr", "source_ips")
    chains = [
        _chain("sources", "prerouting priority raw", [NEIGHBOUR_DISCOVERY, *sources]),
        _chain("outbound", "prerouting priority mangle", outbound),
        _chain("inbound", "postrouting priority srcnat + 10", inbound),
    ]
    return "\n".join(["table inet hetzner", "delete table inet hetzner", "table inet hetzner {", *chains, "}\n"])


def _chain(name, hook, lines):
    return "\n".join([f"chain {name} {{", f"type filter hook {hook};", *lines, "}"])


def _only(interface, rules, side, field):
    allowed = [
        f"{interface} {match} {_traffic(rule)} accept" for rule in rules for match in _addresses(side, rule[field])
    ]
    return [*allowed, f"{interface} drop"]


def _addresses(side, addresses):
    networks = [ip_network(address) for address in addresses]
    for family, version in (("ip", 4), ("ip6", 6)):
        # nft refuses a set whose ranges overlap.
        if merged := list(collapse_addresses(network for network in networks if network.version == version)):
            yield f"{family} {side} {{ {', '.join(map(str, merged))} }}"


def _traffic(rule):
    if rule["port"] not in (None, "any"):
        return f"{rule['protocol']} dport {rule['port']}"
    return "meta l4proto " + {"icmp": "{ 1, 58 }", "tcp": "6", "udp": "17", "gre": "47", "esp": "50"}[rule["protocol"]]
