"""Requests that change placement groups."""

from .errors import ApiError, invalid, only, required
from .labels import labels_of

MAX_GROUPS = 50
MAX_MEMBERS = 10


def create(call):
    only(call.body, "name", "type", "labels")
    name = required(call.body, "name", str)
    if required(call.body, "type", str) != "spread":
        raise invalid("type", "must be 'spread'")
    call.cloud.require_unique("placement_groups", "name", name)
    call.cloud.require_room("placement_groups", MAX_GROUPS)
    group = call.cloud.add("placement_groups", name=name, type="spread", labels=labels_of(call.body))
    return {"placement_group": group, "action": None}


def delete(call, group):
    for server in call.cloud.members_of(group):
        server["placement_group"] = None
    call.cloud.remove("placement_groups", group)


def require_place(cloud, group_id):
    if len(cloud.members_of(cloud.get("placement_groups", group_id))) >= MAX_MEMBERS:
        raise ApiError("placement_error", f"placement group {group_id} contains already {MAX_MEMBERS} servers")


ACTIONS = {}
