"""What k3mesh's phases and Hetzner answer under the mocks."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any

from k3mesh.remote.keys import new_key
from k3mesh.testing.resource import MockResource

HCLOUD_TOKEN = "hcloud-token-".ljust(64, "x")
"""Has the form of a real one."""
GENERATED = {"server_password": "s" * 64, "agent_password": "a" * 64, "seed": "e" * 64, "vm_key": new_key()}
CA_HASH = "c" * 64
KUBECONFIG = "the admin's kubeconfig"


class Answers:
    def __init__(self) -> None:
        self._floating_ips = {"ipv4": count(200), "ipv6": count(0xFF)}

    def outputs(self, resource: MockResource, number: int) -> dict[str, Any]:
        """Those that are not inputs too. `number` is its id."""
        match resource.type:
            case "hcloud:index/server:Server":
                ipv4 = f"198.18.{number % 251}.{number % 241 + 1}"
                return {"ipv4Address": ipv4, "ipv6Address": f"2001:db8:{number % 9973}::1"}
            case "hcloud:index/floatingIp:FloatingIp":
                family = resource.inputs["type"]
                last = next(self._floating_ips[family])
                return {"ipAddress": f"203.0.113.{last}" if family == "ipv4" else f"2001:db8:{last:x}::"}
        if resource.type.startswith("kubernetes:") and "kind" in resource.inputs:
            return {"metadata": {"name": resource.name} | resource.inputs.get("metadata", {})}
        return {}


def printed(command: MockResource, changes: dict[str, Any]) -> str:
    """A phase's outcome. One that has nothing of its own to say, or is unknown here, gives a plain one."""
    return json.dumps({"finished": 0} | _outcome(command) | changes)


def _outcome(command: MockResource) -> dict[str, Any]:
    next_year = str(datetime.now(UTC) + timedelta(days=365))
    match command.phase:
        case "secrets":
            return GENERATED
        case "preflight":
            members = command.job["mesh"]["members"].items()
            return {"pins": {name: [one["login"].get("identity", "0"), f"key of {name}"] for name, one in members}}
        case "found":
            return {"ca_hash": CA_HASH}
        case "credentials":
            return {"kubeconfig": KUBECONFIG, "expires": next_year}
        case "verify":
            return {"first_expiry": next_year}
    return {}
