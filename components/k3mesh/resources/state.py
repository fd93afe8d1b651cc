"""A cluster as the stack's state holds it, read through the engine, and so from any backend."""

import json
from itertools import product
from typing import Any

import grpc  # type: ignore[import-untyped]
import pulumi
from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]
from google.protobuf.struct_pb2 import Struct  # type: ignore[import-untyped]
from pulumi.runtime import rpc, settings
from pulumi.runtime.proto import resource_pb2

from k3mesh.forecast.stored import COMMAND, Resource, StoredCluster
from k3mesh.remote.report import Failure
from k3mesh.resources.engine import in_own_thread

_OWN_BACKEND = "organization"
_PHASES = ("secrets", "preflight", "connect", "balance", "servers", "agents", "record", "resize", "verify")


async def _ask_engine(function: str, **arguments: str) -> Struct:
    """Not by the SDK's `invoke`, which decodes the whole answer and looks up every resource that it refers to."""
    request = resource_pb2.ResourceInvokeRequest(tok=f"pulumi:pulumi:{function}")
    request.args.update(arguments)
    monitor: Any = settings.get_monitor()
    try:
        return getattr(await in_own_thread(monitor.Invoke, request), "return")
    except grpc.RpcError as error:
        raise Failure(f"Pulumi did not hand over the stack's state ({error.details()}).") from None


async def keep_provider(urn: str) -> None:
    """The engine's own provider enters the state in a run that calls it, and leaves in one that does not.

    With this cheap call in every run, no `up` rewrites the state for that, or departs from a saved plan.
    """
    await _ask_engine("getResource", urn=urn)


async def _resources() -> Struct:
    organization, stack = pulumi.get_organization() or _OWN_BACKEND, pulumi.get_stack()
    try:
        answer = await _ask_engine(
            "readStackResourceOutputs", stackName=f"{organization}/{pulumi.get_project()}/{stack}"
        )
    except Failure:
        if organization != _OWN_BACKEND:
            raise
        # A bucket in the old layout has no projects.
        answer = await _ask_engine("readStackResourceOutputs", stackName=stack)
    return answer.fields["outputs"].struct_value


async def read_cluster(cluster: str, *components: str) -> StoredCluster:
    """By their URNs, since the engine gives no parents."""
    resources = (await _resources()).fields
    stored = StoredCluster(cluster.rpartition("::")[2] if cluster in resources else "", {})
    for parent, urn in product((cluster, *components), resources):
        (types, _, prefix), (its_types, _, name) = parent.rpartition("::"), urn.rpartition("::")
        if name.startswith(f"{prefix}-"):
            key = name.removeprefix(f"{prefix}-")
            if its_types == f"{types}${COMMAND}" and key in _PHASES:
                stored.phases[key] = _as_exported(resources[urn].struct_value)
            elif its_types.startswith(f"{types}$hcloud:"):
                stored.at_hetzner[key] = _as_exported(resources[urn].struct_value)
    # The engine does not say which phases are pending, but `verify` is the last to take the record's job.
    if stored.verified and stored.verified != stored.record:
        stored.phases["verify"] = {**stored.phases["verify"], "pendingReplacement": True}
    return stored


def _as_exported(resource: Struct) -> Resource:
    """The engine gives only outputs, among which both providers repeat their inputs."""
    outputs = {
        key: {"plaintext": json.dumps(value["value"])} if rpc.is_rpc_secret(value) else value
        for key, value in MessageToDict(resource.fields["outputs"].struct_value).items()
    }
    return {"inputs": outputs, "outputs": outputs, "protect": outputs.get("deleteProtection")}
