"""The state of one Hetzner project."""

import copy
import itertools
import math
import threading
from datetime import UTC, datetime

from .catalogue import IMAGES, LOCATIONS, SERVER_TYPES, Stock
from .errors import ApiError
from .labels import parse_selector

OWNED_KINDS = ("servers", "ssh_keys", "placement_groups", "firewalls", "floating_ips")

# The lowest free address is handed out, so that of a deleted server soon belongs to another.
ADDRESSES = {
    ("servers", "ipv4"): [f"203.0.113.{n}" for n in range(10, 240)],
    ("servers", "ipv6"): [f"2001:db8:100:{n}::/64" for n in range(10, 240)],
    ("floating_ips", "ipv4"): [f"203.0.113.{n}" for n in range(240, 255)],
    ("floating_ips", "ipv6"): [f"2001:db8:100:{n}::/64" for n in range(240, 255)],
}


def now():
    return datetime.now(UTC).isoformat(timespec="seconds")


class NoMachines:
    """The backend of an API whose servers are only records."""

    def power_on(self, server): ...
    def power_off(self, server): ...
    def shut_down(self, server): ...
    def delete(self, server): ...
    def route(self, links): ...


class Cloud:
    """Records by kind and id. Hold `lock` to touch them, but never while calling `machines`, which is slow."""

    def __init__(self, machines):
        self.machines = machines
        self.lock = threading.RLock()
        self.closed = threading.Event()
        self.stock = Stock()
        self.most_servers = math.inf
        self.action_seconds = 0.05
        self.assignment_seconds = 0.05
        self.busy = set()
        self.records = {kind: {} for kind in (*OWNED_KINDS, "actions")}
        for kind, entries in (("locations", LOCATIONS), ("images", IMAGES), ("server_types", SERVER_TYPES)):
            self.records[kind] = {entry["id"]: dict(entry) for entry in entries}
        self._ids = itertools.count(1001)
        self._routing = threading.Lock()

    def all(self, kind):
        return list(self.records[kind].values())

    def get(self, kind, id_):
        if id_ not in self.records[kind]:
            raise ApiError("not_found", f"{kind.removesuffix('s')} with ID '{id_}' not found")
        return self.records[kind][id_]

    def add(self, kind, **fields):
        record = {"id": next(self._ids), "created": now(), **fields}
        self.records[kind][record["id"]] = record
        return record

    def remove(self, kind, record):
        self.records[kind].pop(record["id"], None)

    def require_unique(self, kind, field, value, apart_from=None):
        if any(record[field] == value and record is not apart_from for record in self.all(kind)):
            message = f"{kind.removesuffix('s').replace('_', ' ')} {field} is already used"
            raise ApiError("uniqueness_error", message, {"fields": [{"name": field}]})

    def require_room(self, kind, limit):
        if len(self.records[kind]) >= limit:
            raise ApiError("resource_limit_exceeded", f"{kind} limit exceeded", {"limits": [{"name": kind}]})

    def require_idle(self, record):
        if record["id"] in self.busy:
            raise ApiError("locked", "cannot perform operation because another action is running on the resource")

    def free_address(self, kind, family):
        taken = {record[family if kind == "servers" else "ip"] for record in self.all(kind)}
        for address in ADDRESSES[kind, family]:
            if address not in taken:
                return address
        raise ApiError("resource_limit_exceeded", f"no {family} address is left for {kind}")

    def servers_of(self, target):
        """The servers that a firewall's target means: it is a server's id or a label selector."""
        if isinstance(target, int):
            return [server for server in self.all("servers") if server["id"] == target]
        matches = parse_selector(target)
        return [server for server in self.all("servers") if matches(server["labels"])]

    def firewalls_of(self, server):
        def covers(target):
            return target == server["id"] if isinstance(target, int) else parse_selector(target)(server["labels"])

        return [firewall for firewall in self.all("firewalls") if any(map(covers, firewall["targets"]))]

    def floating_ips_of(self, server):
        return [ip for ip in self.all("floating_ips") if ip["server"] == server["id"]]

    def members_of(self, group):
        return [server for server in self.all("servers") if server["placement_group"] == group["id"]]

    def update_network(self):
        """Make the machines' routes and firewalls follow the records."""
        with self._routing:
            with self.lock:
                links = copy.deepcopy([self._link(server) for server in self.all("servers")])
            self.machines.route(links)

    def _link(self, server):
        firewalls = self.firewalls_of(server)
        return {
            "server": server,
            "floating_ips": [ip["ip"] for ip in self.floating_ips_of(server)],
            "filtered": bool(firewalls),
            "rules": [rule for firewall in firewalls for rule in firewall["rules"]],
        }
