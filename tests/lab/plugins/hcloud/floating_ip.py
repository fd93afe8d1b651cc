"""hcloud.FloatingIp."""

from typing import ClassVar

from hcloud.locations import Location
from hcloud.servers import Server

from .client import find, wait
from .resource import Resource
from .schema import LABELS, NAME, Field


class FloatingIp(Resource):
    collection = "floating_ips"
    outputs = ("ipAddress", "ipNetwork")
    fields: ClassVar = {
        "name": NAME,
        "type": Field(str, required=True, replaces=True),
        "homeLocation": Field(str, computed=True, replaces=True),
        "serverId": Field(int, computed=True),
        "description": Field(str),
        "labels": LABELS,
        "deleteProtection": Field(bool, default=False),
    }

    def describe(self, ip, state):
        return {
            "name": ip.name,
            "type": ip.type,
            "homeLocation": ip.home_location.name,
            "description": ip.description or "",
            "labels": ip.labels,
            "deleteProtection": ip.protection["delete"],
            # For IPv6 this is the network's own address, ending in `::`.
            "ipAddress": ip.ip.split("/")[0],
            "ipNetwork": ip.ip if ip.type == "ipv6" else None,
            "serverId": ip.server.id if ip.server else state.get("serverId"),
        }

    def create(self, inputs, created):
        answer = self.api.create(
            type=inputs["type"],
            name=inputs["name"],
            description=inputs.get("description"),
            labels=inputs.get("labels"),
            home_location=Location(name=inputs["homeLocation"]) if "homeLocation" in inputs else None,
            server=Server(id=inputs["serverId"]) if inputs.get("serverId") else None,
        )
        created(answer.floating_ip.id)
        wait(answer.action)
        if inputs["deleteProtection"]:
            wait(answer.floating_ip.change_protection(delete=True))

    def update(self, ip, inputs, changed):
        self.rename(ip, inputs, changed)
        if "description" in changed:
            ip.update(description=inputs.get("description", ""))
        if "serverId" in changed:
            wait(ip.assign(Server(id=inputs["serverId"])) if inputs["serverId"] else ip.unassign())
        if "deleteProtection" in changed:
            wait(ip.change_protection(delete=inputs["deleteProtection"]))

    def delete(self, id_, state):
        # Protection is not lifted, so a protected IP is left in place but unassigned.
        if ip := find(self.api, id_):
            if ip.server:
                wait(ip.unassign())
            ip.delete()
