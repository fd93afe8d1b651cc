"""Answer one request a line until the operator hangs up."""

import importlib
import json
import os
import sys
import traceback
from contextlib import suppress
from typing import Any

from .host import disks, lease
from .system import LOCK_SECONDS, HostError, Request, load, selinux_is_enabled

# Marks our lines among whatever the login shell prints.
REPLY = "k3mesh-reply "
PAUSE = "pause\n"
_at_login: dict[str, Any] = {}


def is_current() -> bool:
    """A host's setup may change what a login is given, such as a proxy."""
    return load("setup") == _at_login


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    module, _, function = request["verb"].rpartition(".")
    Request.verb, Request.seconds = request["verb"], request.get("seconds", LOCK_SECONDS)
    try:
        return {"result": getattr(importlib.import_module(f".{module}", __package__), function)(**request["args"])}
    except (HostError, OSError) as error:
        return {"error": "\n".join([*disks.complaints(), str(error)])}
    except Exception:
        return {"error": f"{request['verb']} hit a bug in k3mesh; please report it:\n{traceback.format_exc()}"}


def serve() -> None:
    os.environ.update(PATH="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", LC_ALL="C.UTF-8")
    os.umask(0o022)
    environment = dict(os.environ)
    with suppress(OSError, ValueError):
        _at_login.update(load("setup"))
    reply: dict[str, Any] = {"result": "ready"}
    while True:
        print(f"\n{REPLY}{json.dumps(reply)}", flush=True)
        while (line := sys.stdin.readline()) == PAUSE:
            lease.release()
            # The next phase gets what a new login would.
            selinux_is_enabled.cache_clear()
            os.environ.clear()
            os.environ.update(environment)
        if not line:
            return
        reply = _answer(json.loads(line))
