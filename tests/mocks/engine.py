"""Run a program against Pulumi's mocks, and record each resource as the engine would receive it."""

import asyncio
import contextvars
import json
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from unittest import mock

import pulumi
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import mocks, rpc, settings
from pulumi.runtime.proto import resource_pb2
from pulumi.runtime.stack import wait_for_rpcs

from k3mesh import Cluster, Credentials
from k3mesh.phases.keys import new_key

COMMAND = "command:local:Command"
SERVER = "hcloud:index/server:Server"
HCLOUD_TOKEN = "hcloud-token-".ljust(64, "x")
GENERATED = {"server_password": "s" * 64, "agent_password": "a" * 64, "seed": "e" * 64, "vm_key": new_key()}
CA_HASH = "c" * 64
KUBECONFIG = "the admin's kubeconfig"
_SIGNATURE = "4dabf18193072939515e22adb298388d"


def secret(value):
    return {_SIGNATURE: "1b47061264138c4ac30d75fd1eb44270", "value": value}


def is_secret(value):
    return isinstance(value, dict) and _SIGNATURE in value


def public(value):
    """What anyone who reads the state can see."""
    if isinstance(value, dict):
        return "[secret]" if is_secret(value) else {key: public(item) for key, item in value.items()}
    return [public(item) for item in value] if isinstance(value, list) else value


def name_in(urn):
    return urn.split("::")[3]


@dataclass
class Resource:
    request: resource_pb2.RegisterResourceRequest
    inputs: dict

    @property
    def job(self):
        return json.loads(self.inputs["stdin"]["value"])


@dataclass
class Run(mocks.MockMonitor):
    preview: bool = False
    existing: dict = field(default_factory=dict)
    """Outputs that differ from the inputs, by resource name: as if it had been made before an edit."""
    days_left: tuple = (365, 365)
    """Of the nodes' certificates, and of the admin's."""
    registered: dict = field(default_factory=dict)
    warnings: list = field(default_factory=list)
    outputs: dict = field(default_factory=dict)
    secret_outputs: set = field(default_factory=set)

    def __post_init__(self):
        super().__init__(None)

    def of_type(self, kind):
        return {name: resource for name, resource in self.registered.items() if resource.request.type == kind}

    @property
    def phases(self):
        return {name.rpartition("-")[2]: resource for name, resource in self.of_type(COMMAND).items()}

    def waits_for(self, resource):
        """The names of all that must finish before this resource starts."""
        found, pending = set(), [resource]
        while pending:
            new = set(map(name_in, pending.pop().request.dependencies)) - found
            found |= new
            pending += [self.registered[name] for name in new]
        return found

    def RegisterResource(self, request):
        answer = resource_pb2.RegisterResourceResponse(urn=f"urn:pulumi:test::k3mesh::{request.type}::{request.name}")
        if request.type == "pulumi:pulumi:Stack":
            return answer
        resource = Resource(request, MessageToDict(request.object))
        assert self.registered.setdefault(request.name, resource) is resource, f"two are named {request.name}"
        if request.custom and not self.preview:
            # Only new triggers replace a command, and only a replacement has a new id.
            number = zlib.crc32(json.dumps([request.name, resource.inputs.get("triggers")], sort_keys=True).encode())
            answer.id = str(number)
            made = self._outputs(resource, f"198.18.{number % 251}.{number % 241 + 1}", f"2001:db8:{number % 9973}::")
            answer.object.update(resource.inputs | made | self.existing.get(request.name, {}))
        return answer

    def _outputs(self, resource, ipv4, ipv6):
        if resource.request.type == COMMAND:
            return {"stdout": secret(json.dumps({"finished": 0} | self._outcome(resource)))}
        if resource.request.type == SERVER:
            return {"ipv4Address": ipv4, "ipv6Address": f"{ipv6}1"}
        return {"ipAddress": "203.0.113.200" if resource.inputs.get("type") == "ipv4" else "2001:db8:ff::"}

    def _outcome(self, command):
        nodes, admin = (str(datetime.now(UTC) + timedelta(days=days, hours=1)) for days in self.days_left)
        if command.inputs.get("create") == "preflight":
            members = command.job["mesh"]["members"].items()
            return {"pins": {name: [one["login"].get("identity", "0"), f"key of {name}"] for name, one in members}}
        return {
            "secrets": GENERATED,
            "found": {"ca_hash": CA_HASH},
            "credentials": {"kubeconfig": KUBECONFIG, "expires": admin},
            "verify": {"first_expiry": nodes},
        }.get(command.inputs.get("create"), {})


def run(program, config=None, secret_keys=(), **options):
    """`program` may return outputs by name. Those that are unknown are recorded as `rpc.UNKNOWN`."""
    record = Run(**options)

    async def main():
        # What a refused program left failed or unfinished would otherwise be awaited by the next.
        settings.SETTINGS.outputs.clear()
        pulumi.runtime.set_mocks(None, "k3mesh", "test", preview=record.preview, monitor=record)
        pulumi.runtime.set_all_config(config or {}, list(secret_keys))
        outputs = program() or {}
        await wait_for_rpcs()
        for name, output in outputs.items():
            record.outputs[name] = await output.future() if await output.is_known() else rpc.UNKNOWN
            record.secret_outputs |= {name} if await output.is_secret() else set()

    # A context of its own keeps one program's root resource and config from the next.
    with mock.patch("pulumi.log.warn", lambda text, *_: record.warnings.append(text)):
        contextvars.Context().run(asyncio.run, main())
    return record


def up(written, credentials=None, **options):
    supplied = Credentials(**{"hcloud_token": HCLOUD_TOKEN} | (credentials or {}))
    return run(lambda: Cluster("k3mesh", written, credentials=supplied).outputs(), **options)
