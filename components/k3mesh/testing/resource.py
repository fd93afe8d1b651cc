"""A resource as the engine would receive it."""

import json
from collections.abc import Callable
from functools import cached_property
from typing import Any

from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]
from pulumi.runtime import rpc
from pulumi.runtime.proto import resource_pb2

from k3mesh.phases.compression import decompressed

UNKNOWN = rpc.UNKNOWN
"""Stands for a value that a preview does not know yet."""
COMMAND = "command:local:Command"
# How Pulumi's protocol marks a secret.
_SIGNATURE, _SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"


def sealed(value: object) -> dict[str, object]:
    return {_SIGNATURE: _SECRET, "value": value}


def _decoded(value: Any, secret: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        if value.get(_SIGNATURE) == _SECRET:
            return secret(_decoded(value["value"], secret))
        return {key: _decoded(item, secret) for key, item in value.items()}
    if isinstance(value, list):
        return [_decoded(item, secret) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


class MockResource:
    """One resource of a `MockStack`.

    Example: `stack.resource("k3mesh-hetzner-vm-lb-1").inputs["serverType"]`
    """

    def __init__(self, urn: str, request: resource_pb2.RegisterResourceRequest) -> None:
        self.urn, self.name, self.type = urn, request.name, request.type
        self.request = request
        """Has its options, such as `protect`, `deletedWith` and `ignoreChanges`."""
        self.sent: dict[str, Any] = MessageToDict(request.object)

    def __repr__(self) -> str:
        return f"<{self.type} {self.name}>"

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """By their camelCase names, with secrets in the clear."""
        return dict(_decoded(self.sent, lambda value: value))

    @cached_property
    def visible_inputs(self) -> dict[str, Any]:
        """As anyone who reads the state sees them: each secret is "[secret]"."""
        return dict(_decoded(self.sent, lambda _: "[secret]"))

    @property
    def phase(self) -> str | None:
        """The phase that it runs when it is created, if it is one of k3mesh's commands."""
        ours = self.type == COMMAND and self.inputs.get("interpreter", [])[-1:] == ["k3mesh.phases"]
        return self.inputs.get("create", "") if ours else None

    @property
    def job(self) -> dict[str, Any]:
        """What that phase is told."""
        if self.inputs.get("stdin", UNKNOWN) == UNKNOWN:
            raise LookupError(f"The job of {self.name} is not known in a preview. Leave out preview=True.")
        return dict(json.loads(decompressed(self.inputs["stdin"])))
