"""Records as the API shows them."""

import copy

from .catalogue import LOCATIONS, SOLD_IN


def show(cloud, kind, record):
    return copy.deepcopy(VIEWS[kind](cloud, record) if kind in VIEWS else record)


def _without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def _server_type(cloud, server_type):
    name = server_type["name"]
    deprecations = {
        place: {"announced": "2025-10-16T06:00:00Z", "unavailable_after": last_day}
        for (retired, place), last_day in cloud.stock.retired.items()
        if retired == name
    }
    locations = [
        {
            "id": place["id"],
            "name": place["name"],
            "deprecation": deprecations.get(place["name"]),
            "available": place["name"] in SOLD_IN[name] and cloud.stock.left(name, place["name"]) > 0,
            "recommended": False,
        }
        for place in LOCATIONS
        if place["name"] in (*SOLD_IN[name], *deprecations)
    ]
    return {**server_type, "locations": locations}


def _server(cloud, server):
    def primary_ip(version):
        address = server[f"ipv{version}"]
        return address and {"id": server["id"] * 10 + version, "ip": address, "blocked": False, "dns_ptr": None}

    group = cloud.records["placement_groups"].get(server["placement_group"])
    return {
        **_without(server, "ipv4", "ipv6", "user_data", "public_keys", "host"),
        "server_type": _server_type(cloud, server["server_type"]),
        "placement_group": group and _placement_group(cloud, group),
        "public_net": {
            "ipv4": primary_ip(4),
            "ipv6": primary_ip(6),
            "floating_ips": [ip["id"] for ip in cloud.floating_ips_of(server)],
            "firewalls": [{"id": firewall["id"], "status": "applied"} for firewall in cloud.firewalls_of(server)],
        },
        "locked": server["id"] in cloud.busy,
        "private_net": [],
        "volumes": [],
        "iso": None,
        "backup_window": None,
        "rescue_enabled": False,
    }


def _placement_group(cloud, group):
    return {**group, "servers": [server["id"] for server in cloud.members_of(group)]}


def _firewall(cloud, firewall):
    def resource(target):
        if isinstance(target, int):
            return {"type": "server", "server": {"id": target}}
        return {
            "type": "label_selector",
            "label_selector": {"selector": target},
            "applied_to_resources": [resource(server["id"]) for server in cloud.servers_of(target)],
        }

    return {**_without(firewall, "targets"), "applied_to": [resource(target) for target in firewall["targets"]]}


VIEWS = {
    "actions": lambda cloud, action: _without(action, "created", "done", "holds_lock"),
    "firewalls": _firewall,
    "placement_groups": _placement_group,
    "server_types": _server_type,
    "servers": _server,
}
