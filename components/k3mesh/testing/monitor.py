"""Takes the engine's place: records each resource, and answers for its provider."""

import json
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import pulumi
from pulumi.runtime import mocks
from pulumi.runtime.proto import resource_pb2
from pydantic.alias_generators import to_camel

from k3mesh.testing.answers import Answers, printed
from k3mesh.testing.resource import MockResource, sealed

Given = Mapping[str, Any] | Callable[[dict[str, Any]], Mapping[str, Any]]
"""Outputs, or a function from the inputs to them."""
_STACK = "pulumi:pulumi:Stack"


class Supplied(mocks.Mocks):
    """What the test says that resources and provider functions return."""

    def __init__(self, outputs: Mapping[str, Given]) -> None:
        self._outputs = outputs
        self.unused = set(outputs)

    def look_up(self, inputs: dict[str, Any], *keys: str) -> dict[str, Any]:
        """Later keys win."""
        found: dict[str, Any] = {}
        for key in (key for key in keys if key in self._outputs):
            given = self._outputs[key]
            found |= given(inputs) if callable(given) else given
            self.unused.discard(key)
        return found

    def outputs(self, inputs: dict[str, Any], *keys: str) -> dict[str, Any]:
        found = self.look_up(inputs, *keys)
        return {to_camel(name) if "_" in name else name: value for name, value in found.items()}

    def call(self, args: mocks.MockCallArgs) -> tuple[dict[str, Any], list[tuple[str, str]]]:
        if args.token not in self._outputs:
            raise LookupError(f"The program calls a provider. Give its answer: outputs={{{args.token!r}: {{...}}}}")
        return self.outputs(args.args, args.token), []

    def new_resource(self, args: mocks.MockResourceArgs) -> tuple[str | None, dict[str, Any]]:
        """Only for a resource that is read with `get`."""
        return args.resource_id, args.inputs | self.outputs(args.inputs, args.typ, args.name)


class Monitor(mocks.MockMonitor):
    def __init__(self, supplied: Supplied, preview: bool) -> None:
        super().__init__(supplied)
        self.registered: dict[str, MockResource] = {}
        self._supplied, self._preview, self._answers = supplied, preview, Answers()

    def make_urn(self, parent: str, type_: str, name: str) -> str:
        """As the engine does, with the types of all ancestors."""
        ancestors = parent.split("::")[2] if parent else _STACK
        qualified = type_ if ancestors == _STACK else f"{ancestors}${type_}"
        return f"urn:pulumi:{pulumi.get_stack()}::{pulumi.get_project()}::{qualified}::{name}"

    def RegisterResource(self, request: resource_pb2.RegisterResourceRequest) -> resource_pb2.RegisterResourceResponse:
        urn = self.make_urn(request.parent, request.type, request.name)
        answer = resource_pb2.RegisterResourceResponse(urn=urn)
        if request.type == _STACK:
            return answer
        resource = MockResource(urn, request)
        if self.registered.setdefault(urn, resource) is not resource:
            raise pulumi.RunError(f"Duplicate resource URN '{urn}'. Give one of the two another name.")
        if (request.custom or request.remote) and not self._preview:
            # Only new triggers replace a command, and only a replacement has a new id.
            number = zlib.crc32(json.dumps([request.name, resource.sent.get("triggers")], sort_keys=True).encode())
            outputs = resource.sent | self._outputs(resource, number)
            answer.id = str(outputs.pop("id", number)) if request.custom else ""
            secret = {name: sealed(outputs[name]) for name in request.additionalSecretOutputs if name in outputs}
            answer.object.update(outputs | secret)
        self.resources[urn] = self.ResourceRegistration(urn, answer.id, resource.inputs)
        return answer

    def _outputs(self, resource: MockResource, number: int) -> dict[str, Any]:
        if resource.phase is None:
            given = self._supplied.outputs(resource.inputs, resource.type, resource.name)
            return self._answers.outputs(resource, number) | given
        keys = [resource.name]
        if resource.phase == "script":
            # Users know it by its HostCommand.
            command = self.registered[resource.request.parent]
            keys = [command.type, command.name]
        return {"stdout": printed(resource, self._supplied.look_up(resource.job, *keys))}
