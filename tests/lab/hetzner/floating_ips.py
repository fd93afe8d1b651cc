"""Requests that change floating IPs."""

from .catalogue import LOCATIONS, pick
from .errors import ApiError, invalid, only, optional, required
from .labels import labels_of


def create(call):
    cloud, body = call.cloud, call.body
    only(body, "type", "name", "description", "labels", "home_location", "server")
    family = required(body, "type", str)
    if family not in ("ipv4", "ipv6"):
        raise invalid("type", "must be 'ipv4' or 'ipv6'")
    server = optional(body, "server", int) and cloud.get("servers", body["server"])
    if server and not body.get("home_location"):
        home = server["location"]
    else:
        home = pick(LOCATIONS, required(body, "home_location", str, int), "home_location")
    if server:
        _require_eligible(cloud, server, family, home)
    address = cloud.free_address("floating_ips", family)
    name = optional(body, "name", str) or address
    cloud.require_unique("floating_ips", "name", name)
    ip = cloud.add(
        "floating_ips",
        name=name,
        type=family,
        ip=address,
        description=optional(body, "description", str),
        labels=labels_of(body),
        home_location=home,
        server=None,
        protection={"delete": False},
        blocked=False,
        dns_ptr=[],
    )
    return {"floating_ip": ip, "action": _move(call, ip, server) if server else None}


def delete(call, ip):
    call.cloud.require_idle(ip)
    if ip["protection"]["delete"]:
        raise ApiError("protected", "Floating IP deletion is protected")
    if ip["server"]:
        raise ApiError("must_be_unassigned", "Floating IP must be unassigned before it is deleted")
    call.cloud.remove("floating_ips", ip)


def assign(call, ip):
    server = call.cloud.get("servers", required(call.body, "server", int))
    call.cloud.require_idle(ip)
    if ip["server"] == server["id"]:
        raise ApiError("floating_ip_assigned", "Floating IP is already assigned")
    _require_eligible(call.cloud, server, ip["type"], ip["home_location"])
    return {"action": _move(call, ip, server)}


def unassign(call, ip):
    return {"action": call.start("unassign_floating_ip", "floating_ip", ip, effect=lambda: ip.update(server=None))}


def change_protection(call, ip):
    protection = {"delete": required(call.body, "delete", bool)}
    action = call.start("change_protection", "floating_ip", ip, effect=lambda: ip.update(protection=protection))
    return {"action": action}


def _require_eligible(cloud, server, family, home):
    cloud.require_idle(server)
    if server["location"]["network_zone"] != home["network_zone"]:
        raise invalid("server", f"must be in the Floating IP's network zone, {home['network_zone']}")
    if not server[family]:
        raise invalid("server", f"has no Primary IP of type {family}")


def _move(call, ip, server):
    def effect():
        ip["server"] = server["id"] if server["id"] in call.cloud.records["servers"] else None

    return call.start("assign_floating_ip", "floating_ip", ip, effect=effect, seconds=call.cloud.assignment_seconds)


ACTIONS = {action.__name__: action for action in (assign, unassign, change_protection)}
