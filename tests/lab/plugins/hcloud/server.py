"""hcloud.Server."""

import base64
import hashlib
from datetime import UTC, datetime
from typing import ClassVar

from hcloud.firewalls import Firewall, FirewallResource
from hcloud.locations import Location
from hcloud.server_types import ServerType
from hcloud.servers import Server as ServerRef, ServerCreatePublicNetwork

from .client import ProviderError, by_id_or_name, wait
from .resource import Resource
from .schema import LABELS, NAME, Field, has_unknowns

PUBLIC_NET = {"ipv4Enabled": Field(bool, default=True), "ipv6Enabled": Field(bool, default=True)}


def _digest(user_data):
    return base64.b64encode(hashlib.sha1(user_data.encode()).digest()).decode()


def attributes(server):
    net = server.public_net
    return {
        "name": server.name,
        "status": server.status,
        "serverType": server.server_type.name,
        "image": server.image.name,
        "location": server.location.name,
        "labels": server.labels,
        "ipv4Address": net.ipv4.ip if net.ipv4 else "",
        "ipv6Address": f"{net.ipv6.network}1" if net.ipv6 else "",
        "ipv6Network": net.ipv6.ip if net.ipv6 else "<nil>",
        "firewallIds": sorted(entry.firewall.id for entry in net.firewalls),
        "placementGroupId": server.placement_group.id if server.placement_group else 0,
        "primaryDiskSize": server.primary_disk_size,
        "deleteProtection": server.protection["delete"],
        "rebuildProtection": server.protection["rebuild"],
        "backups": bool(server.backup_window),
        "backupWindow": server.backup_window or "",
        "datacenter": "",
    }


class Server(Resource):
    collection = "servers"
    outputs = ("status", "ipv4Address", "ipv6Address", "ipv6Network", "primaryDiskSize", "backupWindow", "datacenter")
    fields: ClassVar = {
        "name": NAME,
        "serverType": Field(str, required=True),
        "image": Field(str, required=True, replaces=True),
        "location": Field(str, computed=True, replaces=True),
        "sshKeys": Field([Field(str)], ordered=True, replaces=True),
        "userData": Field(str, replaces=True, stored=_digest),
        "labels": LABELS,
        "firewallIds": Field([Field(int)], computed=True),
        "ignoreRemoteFirewallIds": Field(bool, default=False),
        "placementGroupId": Field(int),
        "publicNets": Field([Field(PUBLIC_NET)]),
        "deleteProtection": Field(bool, default=False),
        "rebuildProtection": Field(bool, default=False),
        "keepDisk": Field(bool, default=False),
        "shutdownBeforeDeletion": Field(bool, default=False),
    }

    def describe(self, server, state):
        by_id = state.get("image") == str(server.image.id)
        return attributes(server) | ({"image": state["image"]} if by_id else {})

    def changes(self, state, inputs, ignored=()):
        wanted = inputs.get("firewallIds", [])
        has_its_own = not has_unknowns(wanted) and set(wanted) <= set(state.get("firewallIds", []))
        if inputs.get("ignoreRemoteFirewallIds") and has_its_own:
            ignored = [*ignored, "firewallIds"]
        return super().changes(state, inputs, ignored)

    def create(self, inputs, created):
        client = self.client
        server_type = by_id_or_name(client.server_types, inputs["serverType"], "server type")
        image = self._image(inputs["image"], server_type.architecture)
        _require_orderable(server_type, inputs.get("location"), image)
        group_id = inputs.get("placementGroupId")
        answer = self.api.create(
            name=inputs["name"],
            server_type=ServerType(name=server_type.name),
            image=image,
            location=Location(name=inputs["location"]) if "location" in inputs else None,
            ssh_keys=[by_id_or_name(client.ssh_keys, key, "SSH key") for key in inputs.get("sshKeys", [])],
            user_data=inputs.get("userData"),
            labels=inputs.get("labels"),
            firewalls=[Firewall(id=id_) for id_ in set(inputs.get("firewallIds", []))],
            placement_group=by_id_or_name(client.placement_groups, group_id, "placement group") if group_id else None,
            public_net=ServerCreatePublicNetwork(None, None, *_families(inputs)),
        )
        created(answer.server.id)
        wait(answer.action, *answer.next_actions)
        if inputs["deleteProtection"] or inputs["rebuildProtection"]:
            _protect(answer.server, inputs)

    def _image(self, name, architecture):
        if name.isdecimal():
            return by_id_or_name(self.client.images, name, "image")
        image = self.client.images.get_by_name_and_architecture(name, architecture, include_deprecated=True)
        if not image:
            raise ProviderError(f"image {name} for architecture {architecture} not found")
        return image

    def update(self, server, inputs, changed):
        has = (bool(server.public_net.ipv4), bool(server.public_net.ipv6))
        if "publicNets" in changed and _families(inputs) != has:
            raise ProviderError("the lab's stand-in does not implement adding or removing a server's Primary IP")
        self.rename(server, inputs, changed)
        if "serverType" in changed:
            if server.status == "running":
                wait(server.power_off())
            wait(server.change_type(ServerType(name=inputs["serverType"]), upgrade_disk=not inputs["keepDisk"]))
        if "firewallIds" in changed:
            self._set_firewalls(server, inputs)
        if "publicNets" in changed:
            wait(server.power_off())
            wait(server.power_on())
        if "placementGroupId" in changed:
            if server.placement_group:
                wait(server.remove_from_placement_group())
            if group_id := inputs.get("placementGroupId"):
                group = by_id_or_name(self.client.placement_groups, group_id, "placement group")
                wait(server.add_to_placement_group(group))
        if {"deleteProtection", "rebuildProtection"} & set(changed):
            _protect(server, inputs)

    def _set_firewalls(self, server, inputs):
        has, wanted = {entry.firewall.id for entry in server.public_net.firewalls}, set(inputs["firewallIds"])
        target = [FirewallResource("server", server=server)]
        for id_ in has - wanted:
            wait(*self.client.firewalls.remove_from_resources(Firewall(id=id_), target))
        for id_ in wanted - has:
            wait(*self.client.firewalls.apply_to_resources(Firewall(id=id_), target))

    def delete(self, id_, state):
        # The real provider does not lift protection, whatever its docs say, and fails on a server that is gone.
        server = ServerRef(id=int(id_))
        if state.get("shutdownBeforeDeletion"):
            wait(self.api.shutdown(server))
        wait(self.api.delete(server))


def _require_orderable(server_type, location, image):
    now = datetime.now(UTC)
    if image.deprecation and image.deprecation.unavailable_after < now:
        raise ProviderError(f'Image "{image.name}" is unavailable and can no longer be ordered')
    for entry in server_type.locations:
        if entry.location.name == location and entry.deprecation and entry.deprecation.unavailable_after < now:
            raise ProviderError(f'Server Type "{server_type.name}" is unavailable in "{location}"')


def _families(inputs):
    net = (inputs.get("publicNets") or [{}])[-1]
    return net.get("ipv4Enabled", True), net.get("ipv6Enabled", True)


def _protect(server, inputs):
    wait(server.change_protection(delete=inputs["deleteProtection"], rebuild=inputs["rebuildProtection"]))
