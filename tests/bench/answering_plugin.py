"""A Pulumi plugin that runs nothing and creates nothing, so that the real engine can hold a state of 500 nodes."""

import json
import os
import sys
import time
import zlib
from types import SimpleNamespace

import grpc
from pulumi.runtime.proto import plugin_pb2, provider_pb2

from k3mesh.phases.compression import decompressed
from k3mesh.testing.answers import GENERATED, Answers, printed
from tests.lab.plugins import command

# Phases keep their progress in the state. None prints more than this for a host.
PROGRESS = "{0}: installed nftables, wireguard-tools, wireguard-go\n{0}: updated the firewall, tunnel, tunnel watch\n"
HOST_KEY = "ssh-ed25519 " + "A" * 68


class Answering(command.CommandProvider):
    answers = Answers()

    def GetPluginInfo(self, request, context):
        return plugin_pb2.PluginInfo()

    def Check(self, request, context):
        return provider_pb2.CheckResponse(inputs=request.news)

    def Diff(self, request, context):
        if request.type == command.TYPE:
            return super().Diff(request, context)
        return provider_pb2.DiffResponse(changes="DIFF_NONE")

    def Create(self, request, context):
        if request.type == command.TYPE:
            return super().Create(request, context)
        inputs, number = command.properties(request.properties), zlib.crc32(request.name.encode())
        if request.preview:
            return provider_pb2.CreateResponse(properties=inputs)
        made = self.answers.outputs(SimpleNamespace(type=request.type, inputs=inputs), number)
        if "ipv4Address" in made:
            made["ipv4Address"] = f"198.{18 + number % 2}.{number // 2 % 256}.{number // 512 % 254 + 1}"
        return provider_pb2.CreateResponse(id=str(number), properties=inputs | made)

    def _run(self, phase, inputs, previous, request, context):
        if phase is None:
            return previous
        if phase == os.environ.get("FAILING_PHASE"):
            context.abort(grpc.StatusCode.UNKNOWN, f"The {phase} phase failed.")
        job = json.loads(decompressed(command.revealed(inputs)["stdin"]))
        outcome = json.loads(printed(SimpleNamespace(phase=phase, job=job), {"finished": time.time()}))
        if phase == "rotate":
            fresh = GENERATED | {"server_password": "r" * 64, "seed": "f" * 64}
            outcome = json.loads(previous["stdout"]) | {"rotate": job["rotate"], "rotations": [fresh]}
        for pin in outcome.get("pins", {}).values():
            pin[1] = HOST_KEY
        visited = job.get("access", {}).get("logins") or outcome.get("pins", ())
        return {"stdout": json.dumps(outcome), "stderr": "".join(map(PROGRESS.format, visited))}


if __name__ == "__main__":
    sys.exit(command.main(Answering))
