"""The engine's gRPC calls.

`pulumi.provider.experimental` will not do here: it cannot report a resource that was created but failed to start,
and it adds a traceback to every error. Secrets are left to the engine, which keeps an output secret if its input is.
"""

import functools

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2
from hcloud import HCloudException
from pulumi.runtime import proto
from pulumi.runtime.proto import status_pb2
from pulumi.runtime.rpc import is_rpc_secret
from requests import RequestException

from .client import ProviderError, connect, describe, find
from .firewall import Firewall, FirewallAttachment
from .floating_ip import FloatingIp
from .lookups import LOOKUPS
from .placement_group import PlacementGroup
from .schema import problems
from .server import Server
from .ssh_key import SshKey

VERSION = "1.43.3"
FAILURES = (ProviderError, HCloudException, RequestException)
RESOURCES = {
    "hcloud:index/firewall:Firewall": Firewall,
    "hcloud:index/firewallAttachment:FirewallAttachment": FirewallAttachment,
    "hcloud:index/floatingIp:FloatingIp": FloatingIp,
    "hcloud:index/placementGroup:PlacementGroup": PlacementGroup,
    "hcloud:index/server:Server": Server,
    "hcloud:index/sshKey:SshKey": SshKey,
}


def decode(struct):
    """To plain values without nulls, and with whole numbers as ints: protobuf has only floats."""

    def plain(value):
        if is_rpc_secret(value):  # The engine sends these in the configuration only.
            return plain(value["value"])
        if isinstance(value, dict):
            return {name: plain(item) for name, item in value.items() if item is not None}
        if isinstance(value, list):
            return [plain(item) for item in value]
        return int(value) if isinstance(value, float) and value.is_integer() else value

    return plain(json_format.MessageToDict(struct))


def encode(values):
    return json_format.ParseDict(values, struct_pb2.Struct())


def _reporting(method):
    @functools.wraps(method)
    def wrapper(self, request, context):
        try:
            return method(self, request, context)
        except FAILURES as error:
            return context.abort(grpc.StatusCode.UNKNOWN, describe(error))

    return wrapper


class Servicer(proto.ResourceProviderServicer):
    client = None

    def _resource(self, request):
        token = request.urn.split("::")[2].split("$")[-1]
        if token not in RESOURCES:
            raise ProviderError(f"the lab's stand-in does not implement {token}")
        return RESOURCES[token](self.client)

    def GetPluginInfo(self, request, context):
        return proto.PluginInfo(version=VERSION)

    def Cancel(self, request, context):
        return empty_pb2.Empty()

    def CheckConfig(self, request, context):
        return proto.CheckResponse(inputs=request.news)

    def DiffConfig(self, request, context):
        """No setting replaces the provider; the engine compares them itself."""
        return proto.DiffResponse(changes=proto.DiffResponse.DIFF_UNKNOWN)

    @_reporting
    def Configure(self, request, context):
        self.client = connect(decode(request.args))
        return proto.ConfigureResponse(supportsPreview=True)

    @_reporting
    def Invoke(self, request, context):
        if request.tok not in LOOKUPS:
            raise ProviderError(f"the lab's stand-in does not implement {request.tok}")
        lookup, fields = LOOKUPS[request.tok]
        args = decode(request.args)
        if failures := _check_failures(problems(fields, args)):
            return proto.InvokeResponse(failures=failures)
        return proto.InvokeResponse(**{"return": encode(lookup(self.client, args))})

    @_reporting
    def Check(self, request, context):
        name, olds, news = request.urn.split("::", 3)[3], decode(request.olds), decode(request.news)
        inputs, failures = self._resource(request).check(name, olds, news, request.randomSeed)
        return proto.CheckResponse(inputs=encode(inputs), failures=_check_failures(failures))

    @_reporting
    def Diff(self, request, context):
        resource, inputs = self._resource(request), decode(request.news)
        changed = resource.changes(decode(request.olds), inputs, request.ignoreChanges)
        replaces = [name for name in changed if resource.fields[name].replaces]
        named = "name" in inputs and "name" not in inputs.get("__defaults", [])
        kinds = proto.PropertyDiff
        return proto.DiffResponse(
            changes=proto.DiffResponse.DIFF_SOME if changed else proto.DiffResponse.DIFF_NONE,
            diffs=changed,
            replaces=replaces,
            deleteBeforeReplace=bool(replaces) and named and resource.deletes_first_if_named,
            hasDetailedDiff=True,
            detailedDiff={
                name: proto.PropertyDiff(kind=kinds.UPDATE_REPLACE if name in replaces else kinds.UPDATE)
                for name in changed
            },
        )

    @_reporting
    def Create(self, request, context):
        resource, inputs = self._resource(request), decode(request.properties)
        if request.preview:
            return proto.CreateResponse(properties=encode(resource.planned(inputs)))
        state, ids = resource.merged({}, inputs, resource.fields), []
        try:
            resource.create(inputs, created=lambda id_: ids.append(str(id_)))
            return proto.CreateResponse(id=ids[0], properties=encode(_read_back(resource, ids[0], state)))
        except FAILURES as error:
            if ids:
                _keep_in_state(context, ids[0], inputs, state, describe(error))
            raise

    @_reporting
    def Read(self, request, context):
        resource = self._resource(request)
        state = resource.read(request.id, decode(request.properties))
        if state is None:
            return proto.ReadResponse()
        inputs = resource.refreshed_inputs(decode(request.inputs), state)
        return proto.ReadResponse(id=request.id, properties=encode(state), inputs=encode(inputs))

    @_reporting
    def Update(self, request, context):
        resource, old, inputs = self._resource(request), decode(request.olds), decode(request.news)
        changed = resource.changes(old, inputs, request.ignoreChanges)
        state = resource.merged(old, inputs, changed)
        if request.preview:
            return proto.UpdateResponse(properties=encode(state))
        if found := find(resource.api, request.id):
            resource.update(found, inputs, changed)
        return proto.UpdateResponse(properties=encode(_read_back(resource, request.id, state)))

    @_reporting
    def Delete(self, request, context):
        self._resource(request).delete(request.id, decode(request.properties))
        return empty_pb2.Empty()


def _check_failures(found):
    return [proto.CheckFailure(property=path, reason=reason) for path, reason in found]


def _read_back(resource, id_, state):
    if (state := resource.read(id_, state)) is None:
        raise ProviderError(f"resource {id_} does not exist; run `pulumi refresh` to remove it from the state")
    return state


def _keep_in_state(context, id_, inputs, state, reason):
    """Have the engine record a resource whose creation failed after the API gave it an id."""
    status = status_pb2.Status(code=grpc.StatusCode.UNKNOWN.value[0], message=reason)
    failed = proto.ErrorResourceInitFailed(id=id_, inputs=encode(inputs), properties=encode(state), reasons=[reason])
    status.details.add().Pack(failed)
    context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
