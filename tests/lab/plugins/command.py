"""A stand-in for pulumi-command's plugin. It has `local.Command` only, and refuses what it does not implement.

It speaks gRPC itself because the SDK's provider framework adds a traceback to every error and cannot log.
"""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import rpc
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc, plugin_pb2, provider_pb2, provider_pb2_grpc

VERSION = "1.2.1"
TYPE = "command:local:Command"
INPUTS = {
    *("create", "update", "delete", "triggers", "stdin"),
    *("interpreter", "dir", "environment", "logging", "addPreviousOutputInEnv"),
}
STREAMS = ("stdout", "stderr")
LOGGED = {"stdoutAndStderr": STREAMS, "stdout": ("stdout",), "stderr": ("stderr",), "none": ()}
LONGEST_LOG_LINE = 64 * 1024
MESSAGE_SIZES = [(f"grpc.max_{way}_message_length", 400 * 1024 * 1024) for way in ("send", "receive")]


def revealed(value):
    """The value without its secret wrappers."""
    if rpc.is_rpc_secret(value):
        return revealed(value["value"])
    if isinstance(value, dict):
        return {key: revealed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [revealed(item) for item in value]
    return value


def properties(struct):
    return {key: value for key, value in MessageToDict(struct).items() if value is not None}


class CommandFailed(Exception):
    pass


class Execution:
    """One run of a command, with its output."""

    def __init__(self, command, inputs, previous, log):
        self.command, self.log = command, log
        self.stdin = inputs.get("stdin", "").encode()
        self.logged = LOGGED[inputs.get("logging", "stdoutAndStderr")]
        self.lines = []
        environment = os.environ | inputs.get("environment", {})
        if inputs.get("addPreviousOutputInEnv", True):
            environment |= {f"PULUMI_COMMAND_{name.upper()}": previous[name] for name in STREAMS if previous.get(name)}
        # The kernel ends the command when this plugin dies, however it dies.
        argv = ["setpriv", "--pdeathsig=KILL", "--", *(inputs.get("interpreter") or ["/bin/sh", "-c"]), command]
        pipes = dict.fromkeys(("stdin", *STREAMS), subprocess.PIPE)
        try:
            self.process = subprocess.Popen(argv, cwd=inputs.get("dir"), env=environment, **pipes)
        except OSError as error:
            raise self._failure(error) from None

    def finish(self, timeout):
        # As in the real plugin, a background process that keeps a stream open holds the command up.
        with ThreadPoolExecutor() as pool:
            workers = [pool.submit(self._feed), *(pool.submit(self._read, name) for name in STREAMS)]
            try:
                self.process.wait(timeout or None)
            except subprocess.TimeoutExpired:
                self.process.kill()
        for worker in workers:
            worker.result()
        if status := self.process.wait():
            raise self._failure(
                f"exit status {status}" if status > 0 else f"signal: {signal.strsignal(-status).lower()}"
            )
        return {name: self._text(name).removesuffix("\n") for name in STREAMS}

    def _feed(self):
        with contextlib.suppress(BrokenPipeError), self.process.stdin as stdin:
            stdin.write(self.stdin)

    def _read(self, name):
        with getattr(self.process, name) as stream:
            for line in stream:
                self.lines.append((name, line))
                if name not in self.logged:
                    continue
                if len(line) > LONGEST_LOG_LINE:
                    raise CommandFailed("a logged line is over 64 KiB, on which the real plugin hangs")
                self.log(line.decode(errors="replace").rstrip("\r\n"))

    def _text(self, *names):
        return b"".join(line for name, line in self.lines if name in names).decode(errors="replace")

    def _failure(self, reason):
        """The whole command and all of its output, whatever `logging` says and whatever was secret."""
        return CommandFailed(
            f"{reason}: running {json.dumps(self.command, ensure_ascii=False)}:\n{self._text(*STREAMS)}"
        )


class CommandProvider(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, engine):
        self.engine = engine
        self.running = set()

    def GetPluginInfo(self, request, context):
        return plugin_pb2.PluginInfo(version=VERSION)

    def Configure(self, request, context):
        return provider_pb2.ConfigureResponse(acceptSecrets=True, supportsPreview=True)

    def Check(self, request, context):
        if request.type != TYPE:
            context.abort(grpc.StatusCode.UNKNOWN, f"the lab's stand-in has only {TYPE}, not {request.type}")
        inputs = properties(request.news)
        refusals = {name: f"the lab's stand-in does not implement {name}" for name in sorted(set(inputs) - INPUTS)}
        if revealed(inputs.get("logging", "none")) not in (*LOGGED, rpc.UNKNOWN):
            refusals["logging"] = f"logging must be one of {', '.join(LOGGED)}"
        failures = [provider_pb2.CheckFailure(property=name, reason=reason) for name, reason in refusals.items()]
        return provider_pb2.CheckResponse(inputs=inputs, failures=failures)

    def Diff(self, request, context):
        old, new = properties(request.old_inputs), properties(request.news)
        changed = sorted(name for name in INPUTS if old.get(name) != new.get(name))
        return provider_pb2.DiffResponse(
            changes="DIFF_SOME" if changed else "DIFF_NONE",
            diffs=changed,
            replaces=[name for name in changed if name == "triggers"],
        )

    def Create(self, request, context):
        inputs = properties(request.properties)
        if request.preview:
            return provider_pb2.CreateResponse(properties=inputs | dict.fromkeys(STREAMS, rpc.UNKNOWN))
        outputs = self._run(inputs.get("create"), inputs, dict.fromkeys(STREAMS, ""), request, context)
        return provider_pb2.CreateResponse(id=request.name + secrets.token_hex(4), properties=inputs | outputs)

    def Update(self, request, context):
        state, inputs = properties(request.olds), properties(request.news)
        previous = {name: revealed(state.get(name, "")) for name in STREAMS}
        if request.preview:
            # An input that is merely added leaves the old output on show.
            edited = any(inputs.get(name) != value for name, value in properties(request.old_inputs).items())
            outputs = dict.fromkeys(STREAMS, rpc.UNKNOWN) if edited else previous
        else:
            outputs = self._run(inputs.get("update", inputs.get("create")), inputs, previous, request, context)
        return provider_pb2.UpdateResponse(properties=inputs | outputs)

    def Delete(self, request, context):
        state = properties(request.properties)
        self._run(state.get("delete"), state, revealed(state), request, context)
        return Empty()

    def Read(self, request, context):
        return provider_pb2.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)

    def Cancel(self, request, context):
        for execution in self.running.copy():
            execution.process.kill()
        return Empty()

    def _run(self, command, inputs, previous, request, context):
        if command is None:
            return previous

        def log(line):
            self.engine.Log(engine_pb2.LogRequest(severity="INFO", message=line, urn=request.urn, ephemeral=True))

        execution = None
        try:
            execution = Execution(revealed(command), revealed(inputs), previous, log)
            self.running.add(execution)
            return execution.finish(request.timeout)
        except CommandFailed as failure:
            context.abort(grpc.StatusCode.UNKNOWN, str(failure))
        finally:
            self.running.discard(execution)


def main(provider=CommandProvider):
    cli = os.getppid()
    engine = engine_pb2_grpc.EngineStub(grpc.insecure_channel(sys.argv[-1], MESSAGE_SIZES))
    server = grpc.server(ThreadPoolExecutor(256), options=MESSAGE_SIZES)
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(provider(engine), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        while os.getppid() == cli:
            time.sleep(0.1)
    # Not sys.exit, which would wait for the commands.
    os._exit(0)


if __name__ == "__main__":
    main()
