"""Answer one request a line until the operator hangs up."""

import importlib
import json
import os
import sys
import traceback
from typing import Any

from .host import disks
from .system import LOCK_SECONDS, HostError, Request

# Marks our lines among whatever the login shell prints.
REPLY = "k3mesh-reply "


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
    reply: dict[str, Any] = {"result": "ready"}
    while True:
        print(f"\n{REPLY}{json.dumps(reply)}", flush=True)
        line = sys.stdin.readline()
        if not line:
            return
        reply = _answer(json.loads(line))
