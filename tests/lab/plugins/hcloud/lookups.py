"""The invokes: getServers, getServer and getServerType."""

import hashlib

from .client import ProviderError, by_id_or_name
from .schema import Field
from .server import attributes

SELECTION = {"withSelector": Field(str), "withStatuses": Field([Field(str)])}
IDENTITY = {"id": Field(int), "name": Field(str)}


def get_servers(client, args):
    servers = [_server(server) for server in _select(client, args)]
    digest = hashlib.sha1("".join(str(server["id"]) for server in servers).encode()).hexdigest()
    return args | {"id": digest, "servers": servers}


def get_server(client, args):
    if key := args.get("id") or args.get("name"):
        return args | _server(by_id_or_name(client.servers, key, "server"))
    if not args.get("withSelector"):
        raise ProviderError("please specify an id, a name or a selector to look up the server")
    servers = _select(client, args)
    if len(servers) != 1:
        amount = "more than one" if servers else "no"
        raise ProviderError(f"{amount} server found for selector {args['withSelector']!r}")
    return args | _server(servers[0])


def get_server_type(client, args):
    if not args:
        raise ProviderError("please specify an id or a name to look up the server type")
    found = by_id_or_name(client.server_types, args.get("id") or args["name"], "server type")
    return {
        "id": found.id,
        "name": found.name,
        "description": found.description,
        "category": found.category,
        "architecture": found.architecture,
        "cores": found.cores,
        "cpuType": found.cpu_type,
        "memory": found.memory,
        "disk": found.disk,
        "storageType": found.storage_type,
        "includedTraffic": 0,
        "locations": [
            {
                "id": entry.location.id,
                "name": entry.location.name,
                "available": entry.available,
                "recommended": entry.recommended,
                **_deprecation(entry.deprecation),
            }
            for entry in found.locations
        ],
        **_deprecation(None),  # Types are deprecated by location.
    }


def _select(client, args):
    return client.servers.get_all(label_selector=args.get("withSelector") or None, status=args.get("withStatuses"))


def _server(server):
    return attributes(server) | {"id": server.id, "iso": "", "rescue": "", "networks": []}


def _deprecation(info):
    return {
        "isDeprecated": bool(info),
        "deprecationAnnounced": info.announced.isoformat() if info else "",
        "unavailableAfter": info.unavailable_after.isoformat() if info else "",
    }


LOOKUPS = {
    "hcloud:index/getServers:getServers": (get_servers, SELECTION),
    "hcloud:index/getServer:getServer": (get_server, SELECTION | IDENTITY),
    "hcloud:index/getServerType:getServerType": (get_server_type, IDENTITY),
}
