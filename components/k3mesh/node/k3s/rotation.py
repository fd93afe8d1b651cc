"""Change the tokens and the client CA that etcd holds, and keep this server able to start with them."""

import base64
import csv
import json
import re
import time
from datetime import datetime, timezone
from typing import Any

from ..system import HostError, exclusive, read, store, write
from . import api
from .control import DATA, JOIN_CONFIG, PASSWORDS, outdate_passwords

CONFIG = "/etc/rancher/k3s/config.yaml"
CLIENT_CA = DATA / "server/tls/client-ca.crt"


def _put(path: str, body: Any, passwords: list[str]) -> None:
    """A running server takes only the password that it started with."""
    for password in passwords:
        status, answer = api.as_server("PUT", path, body, password, 60)
        if status != 401:
            break
    if not 200 <= status < 300:
        raise HostError(
            f"k3s refused {path} ({status}: {str(answer)[:300]}). See its journal, and run pulumi up again."
        )


def _rows() -> list[list[str]]:
    """Each has a password, the user twice, and a role."""
    return list(csv.reader((read(PASSWORDS) or "").splitlines()))


def store_tokens(passwords: list[str], server_password: str, agent_password: str) -> None:
    """k3s has no call for the agent token, but saves its whole file of passwords along with a new server token."""
    with exclusive():
        rows = [[agent_password if row[1] == "node" else row[0], *row[1:]] for row in _rows()]
        with PASSWORDS.open("w") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
        _put("/v1-k3s/token", {"newToken": server_password}, passwords)


def store_client_ca(passwords: list[str], certificates: str, key: str, force: bool) -> None:
    """As `k3s certificate rotate-ca` does. Each server takes it at its next start."""
    # A file that is newer than etcd's copy is fatal, and the last one may be dated by another server's clock.
    date = datetime.fromtimestamp(max(time.time(), CLIENT_CA.stat().st_mtime + 1), timezone.utc).isoformat()
    files = {"ClientCA": certificates, "ClientCAKey": key}
    body = {
        name: {"Timestamp": date, "Content": base64.b64encode(text.encode()).decode()} for name, text in files.items()
    }
    with exclusive():
        _put(f"/v1-k3s/cert/cacerts?force={json.dumps(force)}", body, passwords)


def expect(unit: str, token: str, server_password: str, agent_password: str) -> None:
    """Write etcd's tokens and nothing else: from the moment that they change, a start with others is fatal."""
    with exclusive():
        for path, flag, value in ((JOIN_CONFIG, "token", token), (CONFIG, "agent-token", agent_password)):
            before, line = read(path) or "", f"{flag}: {json.dumps(value, ensure_ascii=False)}"
            if (after := re.sub(rf"(?m)^{flag}: .*$", line.replace("\\", "\\\\"), before)) != before:
                store(unit, owed="restart")
                write(path, after)
        if (rows := _rows()) and {row[1]: row[0] for row in rows} != {
            "server": server_password,
            "node": agent_password,
        }:
            # Even with its config right: a change that failed half-way leaves k3s confused until it restarts.
            store(unit, owed="restart")
            outdate_passwords()
