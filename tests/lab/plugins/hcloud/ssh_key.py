"""hcloud.SshKey."""

from typing import ClassVar

from .client import find
from .resource import Resource
from .schema import LABELS, NAME, Field


class SshKey(Resource):
    collection = "ssh_keys"
    outputs = ("fingerprint",)
    deletes_first_if_named = False
    fields: ClassVar = {"name": NAME, "publicKey": Field(str, required=True, replaces=True), "labels": LABELS}

    def describe(self, key, state):
        return {"name": key.name, "publicKey": key.public_key, "fingerprint": key.fingerprint, "labels": key.labels}

    def create(self, inputs, created):
        created(self.api.create(inputs["name"], inputs["publicKey"], inputs.get("labels")).id)

    def update(self, key, inputs, changed):
        self.rename(key, inputs, changed)

    def delete(self, id_, state):
        if key := find(self.api, id_):
            key.delete()
