"""What Hetzner sells: locations, images, server types and their stock."""

import math
from datetime import UTC, datetime, timedelta
from itertools import product

from .errors import ApiError, invalid

ZONES = {
    "fsn1": "eu-central",
    "nbg1": "eu-central",
    "hel1": "eu-central",
    "ash": "us-east",
    "hil": "us-west",
    "sin": "ap-southeast",
}
EU = ["fsn1", "nbg1", "hel1"]

# Where each family is sold, and each type's cores, GB of memory and GB of disk.
FAMILIES = [
    (EU, {"cx23": (2, 4, 40), "cx33": (4, 8, 80), "cx43": (8, 16, 160), "cx53": (16, 32, 320)}),
    (EU, {"cax11": (2, 4, 40), "cax21": (4, 8, 80), "cax31": (8, 16, 160), "cax41": (16, 32, 320)}),
    ([*EU, "sin"], {"cpx12": (1, 2, 40), "cpx22": (2, 4, 80), "cpx32": (4, 8, 160), "cpx42": (8, 16, 320)}),
    ([*EU, "sin"], {"cpx52": (12, 24, 480), "cpx62": (16, 32, 640)}),
    (["ash", "hil"], {"cpx11": (2, 2, 40), "cpx21": (3, 4, 80), "cpx31": (4, 8, 160), "cpx41": (8, 16, 240)}),
    (["ash", "hil"], {"cpx51": (16, 32, 360)}),
    (list(ZONES), {"ccx13": (2, 8, 80), "ccx23": (4, 16, 160), "ccx33": (8, 32, 240), "ccx63": (48, 192, 960)}),
]
SOLD_IN = {name: places for places, types in FAMILIES for name in types}
# Still listed there, as deprecated.
RETIRED = dict.fromkeys(product(["cpx11", "cpx21", "cpx31", "cpx41", "cpx51"], [*EU, "sin"]), "2025-12-31T23:59:59Z")
SIZES = {name: size for _, types in FAMILIES for name, size in types.items()}

LOCATIONS = [{"id": id_, "name": name, "network_zone": zone} for id_, (name, zone) in enumerate(ZONES.items(), 1)]

SERVER_TYPES = [
    {
        "id": id_,
        "name": name,
        "description": name.upper(),
        "category": {"cx": "cost_optimized", "ca": "cost_optimized", "cp": "regular_purpose"}.get(
            name[:2], "general_purpose"
        ),
        "cores": cores,
        "memory": memory,
        "disk": disk,
        "storage_type": "local",
        "cpu_type": "dedicated" if name.startswith("ccx") else "shared",
        "architecture": "arm" if name.startswith("cax") else "x86",
        "deprecation": None,
        "prices": [],
    }
    for id_, (name, (cores, memory, disk)) in enumerate(SIZES.items(), 101)
]

IMAGES = [
    {
        "id": id_,
        "name": name,
        "architecture": architecture,
        "type": "system",
        "status": "available",
        "os_flavor": name.split("-")[0],
        "os_version": name.split("-")[1],
        "deprecation": None,
        "labels": {},
    }
    for id_, (name, architecture) in enumerate(
        product(["ubuntu-22.04", "ubuntu-24.04", "debian-12", "debian-13", "rocky-9"], ["x86", "arm"]), 201
    )
]
IMAGES += [
    IMAGES[0] | {"id": 301, "name": "docker-ce", "type": "app", "os_version": "unknown"},
    IMAGES[0] | {"id": 302, "name": None, "type": "snapshot", "os_flavor": "unknown", "os_version": None},
    IMAGES[0] | {"id": 303, "name": None, "type": "snapshot", "os_flavor": "fedora", "os_version": "42"},
]


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat(timespec="seconds")


def pick(entries, id_or_name, field):
    for entry in entries:
        if str(id_or_name) in (str(entry["id"]), entry["name"]):
            return entry
    raise invalid(field, f"{field} '{id_or_name}' not found")


class Stock:
    """How many more servers of a type a location can take. There is no limit until a test sets one."""

    def __init__(self):
        self._left = {}
        self.retired = dict(RETIRED)

    def limit(self, server_type, location, left):
        if location not in SOLD_IN[server_type]:
            raise ValueError(f"{server_type} is not sold in {location}")
        self._left[server_type, location] = left

    def left(self, server_type, location):
        return self._left.get((server_type, location), math.inf)

    def take(self, server_type, location):
        last_day = self.retired.get((server_type, location))
        if location not in SOLD_IN[server_type] or (last_day and datetime.fromisoformat(last_day) < datetime.now(UTC)):
            raise ApiError("invalid_input", "unsupported location for server type")
        if self.left(server_type, location) < 1:
            raise ApiError("resource_unavailable", "error during placement")
        self._left[server_type, location] = self.left(server_type, location) - 1
