"""From a method and path to its handler, with the reading, listing and renaming that all kinds share."""

import math
import re

from . import firewalls, floating_ips, placement_groups, pricing, servers, ssh_keys
from .errors import ApiError, invalid, only, required
from .labels import labels_of, parse_selector
from .views import show

HANDLERS = {
    "firewalls": firewalls,
    "floating_ips": floating_ips,
    "placement_groups": placement_groups,
    "servers": servers,
    "ssh_keys": ssh_keys,
}
FILTERS = ("id", "name", "status", "type", "architecture", "fingerprint")
MAX_PER_PAGE = 50


def dispatch(call, method, path, query):
    """Return the status and the body of the answer."""
    cloud = call.cloud
    if method == "GET":  # An action is also found under its resource.
        path = re.sub(r"^/v1/\w+(?:/\d+)?(?=/actions/\d+$)", "/v1", path)
    match = re.fullmatch(r"/v1/(\w+)(?:/(\d+)(?:/actions/(\w+))?)?", path)
    kind, id_, verb = match.groups() if match else (None, None, None)
    if kind == "datacenters":
        raise ApiError("deprecated_api_endpoint", "API functionality was removed")
    if (method, path) == ("GET", "/v1/pricing"):
        return 200, {"pricing": pricing.price_list()}
    if kind not in cloud.records:
        raise _unknown(method, path)
    record = id_ and cloud.get(kind, int(id_))
    singular = kind.removesuffix("s")
    if method == "GET" and not verb:
        return 200, {singular: show(cloud, kind, record)} if record else _list(cloud, kind, query)

    handlers = HANDLERS.get(kind)
    if handlers and method == "POST" and not record:
        return 201, _show_all(cloud, handlers.create(call))
    if handlers and method == "POST" and verb in handlers.ACTIONS:
        return 201, _show_all(cloud, handlers.ACTIONS[verb](call, record))
    if handlers and method == "PUT" and record and not verb:
        _update(call, kind, record)
        return 200, {singular: show(cloud, kind, record)}
    if handlers and method == "DELETE" and record and not verb:
        answer = handlers.delete(call, record)
        return (200, _show_all(cloud, answer)) if answer else (204, None)
    raise _unknown(method, path)


def _unknown(method, path):
    # Not `not_found`, which a client would take for a deleted resource.
    return ApiError("not_implemented", f"the lab's double does not serve {method} {path}")


def _show_all(cloud, answer):
    def shown(name, value):
        if isinstance(value, list):
            return [show(cloud, "actions", action) for action in value]
        return value and show(cloud, f"{name}s", value)

    return {name: shown(name, value) for name, value in answer.items()}


def _update(call, kind, record):
    only(call.body, "name", "labels", *({"description"} & record.keys()))
    changes = dict(call.body)
    if "name" in changes:
        call.cloud.require_unique(kind, "name", required(changes, "name", str), apart_from=record)
        if kind == "servers":
            servers.require_hostname(changes["name"])
    if "labels" in changes:
        changes["labels"] = labels_of(changes)
    record.update(changes)


def _list(cloud, kind, query):
    only(query, *FILTERS, "label_selector", "page", "per_page", "sort", "include_deprecated")
    if kind == "actions" and "id" not in query:
        raise ApiError("deprecated_api_endpoint", "actions can only be listed by id")
    records = cloud.all(kind)
    if query.get("include_deprecated") != ["true"]:
        records = [record for record in records if not record.get("deprecation")]
    for name in query.keys() & FILTERS:
        records = [record for record in records if str(record.get(name)) in query[name]]
    for selector in query.get("label_selector", []):
        matches = parse_selector(selector)
        records = [record for record in records if matches(record.get("labels", {}))]
    for order in reversed(query.get("sort", [])):
        name, _, direction = order.partition(":")
        records.sort(key=lambda record, name=name: record[name], reverse=direction == "desc")

    page, per_page = _number(query, "page", 1), min(_number(query, "per_page", 25), MAX_PER_PAGE)
    last_page = max(1, math.ceil(len(records) / per_page))
    pagination = {
        "page": page,
        "per_page": per_page,
        "previous_page": page - 1 or None,
        "next_page": page + 1 if page < last_page else None,
        "last_page": last_page,
        "total_entries": len(records),
    }
    shown = [show(cloud, kind, record) for record in records[(page - 1) * per_page : page * per_page]]
    return {kind: shown, "meta": {"pagination": pagination}}


def _number(query, name, default):
    text = query.get(name, [str(default)])[0]
    if not text.isdecimal() or int(text) < 1:
        raise invalid(name, "must be a positive integer")
    return int(text)
