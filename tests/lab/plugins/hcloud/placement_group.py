"""hcloud.PlacementGroup."""

from typing import ClassVar

from hcloud.placement_groups import PlacementGroup as GroupRef

from .client import wait
from .resource import Resource
from .schema import LABELS, NAME, Field, one_of


class PlacementGroup(Resource):
    collection = "placement_groups"
    outputs = ("servers",)
    fields: ClassVar = {"name": NAME, "type": Field(str, required=True, validate=one_of("spread")), "labels": LABELS}

    def describe(self, group, state):
        return {"name": group.name, "type": group.type, "labels": group.labels, "servers": group.servers}

    def create(self, inputs, created):
        answer = self.api.create(inputs["name"], inputs["type"], inputs.get("labels"))
        created(answer.placement_group.id)
        wait(answer.action)

    def update(self, group, inputs, changed):
        self.rename(group, inputs, changed)

    def delete(self, id_, state):
        self.api.delete(GroupRef(id=int(id_)))
