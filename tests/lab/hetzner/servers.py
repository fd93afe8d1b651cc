"""Requests that change servers."""

import re

from .catalogue import LOCATIONS, SERVER_TYPES, SOLD_IN, pick
from .errors import ApiError, invalid, only, optional, required
from .firewalls import require_few_enough
from .labels import labels_of
from .placement_groups import require_place

MAX_USER_DATA = 32 * 1024
HOSTNAME_PART = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
CREATE_FIELDS = (
    *("name", "server_type", "image", "location", "ssh_keys", "user_data", "labels"),
    *("firewalls", "placement_group", "public_net", "start_after_create"),
)


def create(call):
    cloud = call.cloud
    only(call.body, *CREATE_FIELDS)
    order = _read_order(cloud, call.body)
    listed = optional(call.body, "firewalls", list, default=[])
    firewalls = [cloud.get("firewalls", required(entry, "firewall", int)) for entry in listed]
    selecting = cloud.firewalls_of({"id": None, "labels": order["labels"]})
    require_few_enough([firewall["id"] for firewall in firewalls + selecting])
    start = optional(call.body, "start_after_create", bool, default=True)
    cloud.require_room("servers", cloud.most_servers)
    cloud.stock.take(order["server_type"]["name"], order["location"]["name"])

    server = cloud.add("servers", **order, status="initializing", protection={"delete": False, "rebuild": False})
    for firewall in firewalls:
        firewall["targets"].append(server["id"])
    action = call.start(
        "create_server",
        "server",
        server,
        effect=lambda: server.update(status="off"),
        undo=lambda: forget(cloud, server),
    )
    next_actions = [_switch(call, server, "start_server", "running", after=action)] if start else []
    return {"server": server, "action": action, "next_actions": next_actions, "root_password": None}


def require_hostname(name):
    if len(name) > 253 or not re.fullmatch(rf"{HOSTNAME_PART}(?:\.{HOSTNAME_PART})*", name):
        raise invalid("name", "must be a valid hostname")


def _read_order(cloud, body):
    name = required(body, "name", str)
    require_hostname(name)
    cloud.require_unique("servers", "name", name)
    server_type = pick(SERVER_TYPES, required(body, "server_type", str, int), "server_type")
    images = [image for image in cloud.all("images") if image["architecture"] == server_type["architecture"]]
    location = optional(body, "location", str, int, default=SOLD_IN[server_type["name"]][0])
    user_data = optional(body, "user_data", str, default="")
    if len(user_data.encode()) > MAX_USER_DATA:
        raise invalid("user_data", f"must be at most {MAX_USER_DATA} bytes long")
    group_id = optional(body, "placement_group", int)
    if group_id:
        require_place(cloud, group_id)
    keys = [pick(cloud.all("ssh_keys"), key, "ssh_keys") for key in optional(body, "ssh_keys", list, default=[])]
    return {
        "name": name,
        "host": name,  # Renaming a server changes nothing on the machine.
        "server_type": server_type,
        "primary_disk_size": server_type["disk"],
        "image": pick(images, required(body, "image", str, int), "image"),
        "location": pick(LOCATIONS, location, "location"),
        "labels": labels_of(body),
        "placement_group": group_id,
        "user_data": user_data,
        "public_keys": [key["public_key"].strip() for key in keys],
        **_addresses(cloud, optional(body, "public_net", dict, default={})),
    }


def _addresses(cloud, public_net):
    only(public_net, "enable_ipv4", "enable_ipv6")
    addresses = {"ipv4": None, "ipv6": None}
    for family in addresses:
        if optional(public_net, f"enable_{family}", bool, default=True):
            addresses[family] = cloud.free_address("servers", family)
    if not any(addresses.values()):
        raise invalid("public_net", "a server needs a Primary IP or a private network")
    return addresses


def delete(call, server):
    if server["protection"]["delete"]:
        raise ApiError("protected", "server deletion is protected")
    action = call.start(
        "delete_server",
        "server",
        server,
        work=lambda: call.cloud.machines.delete(server),
        effect=lambda: forget(call.cloud, server),
    )
    return {"action": action}


def forget(cloud, server):
    for ip in cloud.floating_ips_of(server):
        ip["server"] = None
    for firewall in cloud.all("firewalls"):
        firewall["targets"] = [target for target in firewall["targets"] if target != server["id"]]
    cloud.remove("servers", server)


def poweron(call, server):
    return {"action": _switch(call, server, "start_server", "running")}


def poweroff(call, server):
    return {"action": _switch(call, server, "stop_server", "off")}


def shutdown(call, server):
    return {"action": _switch(call, server, "shutdown_server", "off")}


def change_type(call, server):
    wanted = pick(SERVER_TYPES, required(call.body, "server_type", str, int), "server_type")
    disk = wanted["disk"] if required(call.body, "upgrade_disk", bool) else server["primary_disk_size"]
    _require_stopped(call.cloud, server)
    if wanted["architecture"] != server["server_type"]["architecture"]:
        raise ApiError("invalid_server_type", "server type has another architecture")
    if wanted["disk"] < server["primary_disk_size"]:
        raise ApiError("invalid_server_type", "server type has a smaller disk than the server")
    call.cloud.stock.take(wanted["name"], server["location"]["name"])
    changes = {"server_type": wanted, "primary_disk_size": disk}
    return {"action": _switch(call, server, "change_server_type", "running", changes=changes)}


def change_protection(call, server):
    protection = {name: optional(call.body, name, bool, default=old) for name, old in server["protection"].items()}
    if protection["delete"] != protection["rebuild"]:
        raise ApiError("invalid_input", "'delete' and 'rebuild' protection must have the same value")
    return _edit(call, server, "change_protection", protection=protection)


def add_to_placement_group(call, server):
    group_id = required(call.body, "placement_group", int)
    _require_stopped(call.cloud, server)
    if server["placement_group"]:
        raise ApiError("already_in_placement_group", "server is already in a placement group")
    require_place(call.cloud, group_id)
    return _edit(call, server, "add_to_placement_group", placement_group=group_id)


def remove_from_placement_group(call, server):
    _require_stopped(call.cloud, server)
    return _edit(call, server, "remove_from_placement_group", placement_group=None)


def _require_stopped(cloud, server):
    cloud.require_idle(server)
    if server["status"] != "off":
        raise ApiError("server_not_stopped", "server must be stopped")


def _edit(call, server, command, **changes):
    return {"action": call.start(command, "server", server, effect=lambda: server.update(changes))}


def _switch(call, server, command, status, changes=(), after=None):
    machines = call.cloud.machines
    switch = {"stop_server": machines.power_off, "shutdown_server": machines.shut_down}.get(command, machines.power_on)
    return call.start(
        command,
        "server",
        server,
        work=lambda: switch(server),
        effect=lambda: server.update(changes, status=status),
        after=after,
    )


ACTIONS = {
    action.__name__: action
    for action in (
        poweron,
        poweroff,
        shutdown,
        change_type,
        change_protection,
        add_to_placement_group,
        remove_from_placement_group,
    )
}
