"""The main process: its log, its threads, the components that live and die with it, and systemd."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from http.client import HTTPException
from pathlib import Path

_components = []
_exiting = threading.Lock()


class Fatal(Exception):
    """Ends k3s."""


class Failure(Exception):
    """Something that may work the next time."""


TRANSIENT = (Failure, OSError, HTTPException)


def log(message, level="info"):
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    sys.stderr.write(f'time="{now}" level={level} msg={json.dumps(message)}\n')


def guarded(function, *arguments):
    """Call a function whose failure, on whichever thread, is the end of k3s."""
    try:
        function(*arguments)
    except (Fatal, *TRANSIENT) as error:
        log(str(error), "fatal")
        _exit(1)
    except Exception:
        traceback.print_exc()
        _exit(2)


def background(function, *arguments):
    threading.Thread(target=guarded, args=(function, *arguments), daemon=True).start()


def retry(what, function, pause=1.0):
    """Call until it works, for ever, as k3s does. An unchanged complaint is logged every few seconds only."""
    said, when = None, 0
    while True:
        try:
            return function()
        except TRANSIENT as error:
            if str(error) != said or time.monotonic() - when > 5:
                said, when = str(error), time.monotonic()
                log(f"{what}: {error}")
        time.sleep(pause)


def run(*argv, input=None, env=None):
    result = subprocess.run(_tied(argv), input=input, env=env, capture_output=True, text=True)
    if result.returncode:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise Failure(f"{argv[0]}: {last_line}")
    return result.stdout


def command_line(program, defaults, extra=()):
    """A component's arguments, where each `name=value` of a `*-arg` list replaces the default of that name."""
    extra = [argument.lstrip("-") for argument in extra]
    replaced = {argument.partition("=")[0] for argument in extra}
    kept = [f"{name}={value}" for name, value in defaults.items() if name not in replaced]
    return [program, *(f"--{argument}" for argument in kept + extra)]


def _tied(argv):
    return ["setpriv", "--pdeathsig", "KILL", *map(str, argv)]


class Component:
    """A program that is part of the k3s process in real life: either one's death is the other's."""

    def __init__(self, argv, on_line=None, grace=0):
        self._grace = grace
        self._stopping = False
        self._started = threading.Event()
        # The death signal follows the thread that forked, so that thread must last as long as the program.
        background(self._attend, argv, on_line)
        self._started.wait()

    def _attend(self, argv, on_line):
        # Memory is plentiful in the lab and CPU is not. Nothing else is inherited: no token, no notify socket.
        environment = {"GOGC": "300"} | {name: os.environ.get(name, "") for name in ("PATH", "GOMAXPROCS")}
        stderr = subprocess.PIPE if on_line else None
        self._child = subprocess.Popen(_tied(argv), env=environment, stderr=stderr, text=True)
        _components.append(self)
        self._started.set()
        for line in self._child.stderr or ():
            sys.stderr.write(line)
            on_line(line)
        status = self._child.wait()
        if not self._stopping:
            raise Fatal(f"{argv[0]} exited: status {status}")

    def stop(self):
        self._stopping = True
        if self._grace:
            self._child.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(self._grace)
        self._child.kill()
        self._child.wait()


def become(name):
    Path("/proc/self/comm").write_text(name)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: background(_exit, 0))


def stay():
    while True:
        time.sleep(1)  # not for ever: a signal that lands on another thread is handled only when this one wakes


def _exit(status):
    with _exiting:
        for component in reversed(_components):
            component.stop()
        os._exit(status)


def notify_ready():
    log("k3s is up and running")
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(b"READY=1", address.replace("@", "\0", 1))
