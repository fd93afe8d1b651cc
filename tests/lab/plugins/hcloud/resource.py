"""What every resource type shares: checking, naming, comparing and refreshing its inputs."""

import hashlib
import os

from .client import find
from .schema import UNKNOWN, problems, same, stored


class Resource:
    """A subclass names its `collection` in the client, and adds `create`, `update`, `delete` and `describe`."""

    collection = None
    fields = None
    outputs = ()
    # The bridge deletes first when the program fixed the name, but only for types on Terraform's older SDK.
    deletes_first_if_named = True

    def __init__(self, client):
        self.client = client

    @property
    def api(self):
        return getattr(self.client, self.collection)

    def check(self, logical_name, olds, news, seed):
        """Return the inputs with their defaults, and what is wrong with them."""
        inputs = {name: value for name, value in news.items() if name != "__defaults"}
        failures = list(problems(self.fields, inputs))
        defaults = {name: field.default for name, field in self.fields.items() if field.default is not None}
        if "name" in olds.get("__defaults", []):
            defaults["name"] = olds["name"]
        elif "name" in self.fields:
            defaults["name"] = f"{logical_name}-{hashlib.sha256(seed or os.urandom(8)).hexdigest()[:7]}"
        return {**defaults, **inputs, "__defaults": sorted(defaults.keys() - inputs.keys())}, failures

    def changes(self, state, inputs, ignored=()):
        """The inputs that differ from the state, which a refresh may have moved away from the old inputs."""
        return [
            name
            for name, field in self.fields.items()
            if name not in ignored
            and not (field.computed and name not in inputs)
            and not same(field, state.get(name), stored(field, inputs.get(name)))
        ]

    def planned(self, inputs):
        """The state to expect of a create."""
        unknown = [*self.outputs, *(name for name, field in self.fields.items() if field.computed)]
        return dict.fromkeys(unknown, UNKNOWN) | self.merged({}, inputs, inputs.keys() & self.fields.keys())

    def merged(self, state, inputs, names):
        return state | {name: stored(self.fields[name], inputs.get(name)) for name in names}

    def read(self, id_, state):
        """The state as the API has it now, or None if the resource is gone."""
        found = find(self.api, id_)
        return found and state | self.describe(found, state)

    def refreshed_inputs(self, inputs, state):
        """Drift shows in the inputs that the program set, and in no others."""
        return inputs | {name: state.get(name) for name in self.changes(state, inputs) if name in inputs}

    def rename(self, found, inputs, changed):
        if "name" in changed:
            found.update(name=inputs["name"])
        if "labels" in changed:
            found.update(labels=inputs.get("labels", {}))
