"""Requests that change firewalls."""

import ipaddress
import re

from .errors import ApiError, invalid, only, optional, required
from .labels import labels_of

MAX_FIREWALLS = 50
MAX_RULES = 50
MAX_CIDRS = 100
MAX_EFFECTIVE_RULES = 500
MAX_PER_SERVER = 5


def create(call):
    cloud = call.cloud
    only(call.body, "name", "rules", "labels", "apply_to")
    name = required(call.body, "name", str)
    rules, labels, targets = _rules(call.body), labels_of(call.body), _targets(call, "apply_to")
    cloud.require_unique("firewalls", "name", name)
    cloud.require_room("firewalls", MAX_FIREWALLS)
    _require_slots(cloud, None, targets)
    firewall = cloud.add("firewalls", name=name, rules=rules, labels=labels, targets=[])
    actions = [call.start("set_firewall_rules", "firewall", firewall), *_apply(call, firewall, targets)]
    return {"firewall": firewall, "actions": actions}


def delete(call, firewall):
    if firewall["targets"]:
        raise ApiError("resource_in_use", f"firewall with ID {firewall['id']} is still in use")
    call.cloud.remove("firewalls", firewall)


def set_rules(call, firewall):
    rules = _rules(call.body)
    action = call.start("set_firewall_rules", "firewall", firewall, effect=lambda: firewall.update(rules=rules))
    return {"actions": [action]}


def apply_to_resources(call, firewall):
    targets = _targets(call, "apply_to")
    if set(targets) & set(firewall["targets"]):
        raise ApiError("firewall_already_applied", "firewall has already been applied to the resource")
    _require_slots(call.cloud, firewall, targets)
    return {"actions": _apply(call, firewall, targets)}


def remove_from_resources(call, firewall):
    targets = _targets(call, "remove_from")
    for target in set(targets) - set(firewall["targets"]):
        if isinstance(target, int) and firewall in call.cloud.firewalls_of(call.cloud.get("servers", target)):
            raise ApiError("firewall_managed_by_label_selector", "firewall is applied by a label selector")
        raise ApiError("firewall_already_removed", "firewall has already been removed from the resource")

    def effect():
        firewall["targets"] = [target for target in firewall["targets"] if target not in targets]

    return {"actions": [call.start("remove_firewall", "firewall", firewall, effect=effect)] if targets else []}


def require_few_enough(firewall_ids):
    if len(set(firewall_ids)) > MAX_PER_SERVER:
        raise ApiError("resource_limit_exceeded", f"a server can have at most {MAX_PER_SERVER} firewalls")


def _require_slots(cloud, firewall, targets):
    for target in targets:
        for server in cloud.servers_of(target):
            require_few_enough([firewall and firewall["id"], *(other["id"] for other in cloud.firewalls_of(server))])


def _apply(call, firewall, targets):
    def effect():
        alive = [target for target in targets if isinstance(target, str) or call.cloud.servers_of(target)]
        firewall["targets"] = list(dict.fromkeys(firewall["targets"] + alive))

    return [call.start("apply_firewall", "firewall", firewall, effect=effect)] if targets else []


def _targets(call, field):
    targets = []
    for resource in optional(call.body, field, list, default=[]):
        if required(resource, "type", str) == "server":
            targets.append(required(required(resource, "server", dict), "id", int))
            if not call.cloud.servers_of(targets[-1]):
                raise ApiError("firewall_resource_not_found", f"server with ID {targets[-1]} not found")
        else:
            targets.append(required(required(resource, "label_selector", dict), "selector", str))
    return targets


def _rules(body):
    rules = [_rule(rule) for rule in optional(body, "rules", list, default=[])]
    if len(rules) > MAX_RULES:
        raise invalid("rules", f"must have at most {MAX_RULES} items")
    # Hetzner does not say how it counts these; one for each CIDR of each rule is the strict reading.
    if sum(len(rule["source_ips"] + rule["destination_ips"]) for rule in rules) > MAX_EFFECTIVE_RULES:
        raise ApiError("resource_limit_exceeded", f"a firewall can have at most {MAX_EFFECTIVE_RULES} effective rules")
    return rules


def _rule(rule):
    direction, protocol = required(rule, "direction", str), required(rule, "protocol", str)
    if direction not in ("in", "out"):
        raise invalid("direction", "must be 'in' or 'out'")
    if protocol not in ("tcp", "udp", "icmp", "esp", "gre"):
        raise invalid("protocol", "must be one of tcp, udp, icmp, esp, gre")
    used, unused = ("source_ips", "destination_ips") if direction == "in" else ("destination_ips", "source_ips")
    if rule.get(unused):
        raise invalid(unused, f"must be empty for direction '{direction}'")
    description = optional(rule, "description", str)
    if len(description or "") > 255:
        raise invalid("description", "must have at most 255 characters")
    return {
        "direction": direction,
        "protocol": protocol,
        "port": _port(optional(rule, "port", str), protocol),
        used: _cidrs(required(rule, used, list), used),
        unused: [],
        "description": description,
    }


def _port(port, protocol):
    if protocol not in ("tcp", "udp"):
        if port:
            raise invalid("port", "is only allowed for tcp and udp")
        return None
    if port == "any":
        return port
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", port or "")
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= 65535:
        raise invalid("port", "must be a port, a range of ports or 'any'")
    return port


def _cidrs(cidrs, field):
    if not 1 <= len(cidrs) <= MAX_CIDRS:
        raise invalid(field, f"must have 1 to {MAX_CIDRS} items")
    for cidr in cidrs:
        if "/" not in cidr:
            raise invalid(field, f"{cidr} is not in CIDR notation")
    try:
        return [str(ipaddress.ip_network(cidr)) for cidr in cidrs]
    except ValueError as error:
        raise invalid(field, str(error)) from None


ACTIONS = {action.__name__: action for action in (set_rules, apply_to_resources, remove_from_resources)}
