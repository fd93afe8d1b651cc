"""The Kubernetes API and k3s's supervisor on this server, as the cluster's admin."""

import base64
import http.client
import json
import re
import ssl
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..network.probe import trusting
from ..system import read

KUBECONFIG = "/etc/rancher/k3s/k3s.yaml"
TOKEN = "/var/lib/rancher/k3s/server/token"


def _field(kubeconfig: str, name: str) -> str:
    found = re.search(rf"{name}-data: *(\S+)", kubeconfig)
    return base64.b64decode(found[1]).decode() if found else ""


def credentials() -> dict[str, str]:
    kubeconfig = Path(KUBECONFIG).read_text()
    return {name: _field(kubeconfig, name) for name in ("certificate-authority", "client-certificate", "client-key")}


@lru_cache(maxsize=4)
def _context(authority: str, identity: str) -> ssl.SSLContext:
    context = trusting(authority)
    if identity:
        with tempfile.NamedTemporaryFile("w", dir="/run") as file:
            file.write(identity)
            file.flush()
            context.load_cert_chain(file.name)
    return context


def _exchange(method: str, path: str, body: Any, headers: dict[str, str], seconds: float) -> tuple[int, Any]:
    try:
        admin = credentials()
        identity = "" if "Authorization" in headers else admin["client-certificate"] + admin["client-key"]
        context = _context(admin["certificate-authority"], identity)
        connection = http.client.HTTPSConnection("127.0.0.1", 6443, timeout=seconds, context=context)
        connection.request(method, path, None if body is None else json.dumps(body), headers | {"Connection": "close"})
        with connection.getresponse() as response:
            text = response.read().decode(errors="replace")
            is_json = "json" in response.getheader("Content-Type", "") or text.startswith("{")
            return response.status, json.loads(text) if is_json else text
    except (OSError, ValueError, http.client.HTTPException) as error:
        return 0, str(error)


def request(method: str, path: str, body: Any = None, seconds: float = 15) -> tuple[int, Any]:
    """The status and the answer. Status 0 means that there was none."""
    content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
    return _exchange(method, path, body, {"Content-Type": content_type}, seconds)


def is_ready() -> bool:
    """This includes a read from etcd, so a ready server is part of a quorum."""
    return request("GET", "/readyz", seconds=6)[0] == 200


def as_server(method: str, path: str, body: Any, password: str, seconds: float) -> tuple[int, Any]:
    login = base64.b64encode(f"server:{password}".encode()).decode()
    return _exchange(method, path, body, {"Authorization": f"Basic {login}"}, seconds)


def members() -> list[dict[str, Any]] | None:
    status, answer = as_server("GET", "/db/info", None, (read(TOKEN) or "").strip().rpartition("::server:")[2], 6)
    return list(answer["members"]) if status == 200 else None


def silent_kubelets(nodes: list[str]) -> dict[str, str]:
    """Ask each node's kubelet through this server, the way logs and exec go."""
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda node: request("GET", f"/api/v1/nodes/{node}/proxy/healthz", seconds=5), nodes)
    return {
        node: str(answer.get("message") if isinstance(answer, dict) else answer)[:300]
        for node, (status, answer) in zip(nodes, answers)
        if status != 200
    }
