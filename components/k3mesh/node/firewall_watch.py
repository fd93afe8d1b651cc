"""Bring back what a flush of nftables takes: our table, and the rules of pods' host ports.

kube-proxy and flannel restore their own. The portmap plugin writes its rules only when a pod is made.
"""

import base64
import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

_UNIT = "k3mesh-firewall.service"
_K3S = Path("/var/lib/rancher/k3s")
# The container runtime notes here how it attached each pod.
_ATTACHMENTS = Path("/var/lib/cni/results")
_SECONDS = 30


class FirewallWatch:
    def __init__(self) -> None:
        self._handle: str | None = None

    def look(self) -> None:
        if not (handle := _table_handle()):
            print("the nftables table inet k3mesh is gone; loading it again")
            subprocess.run(["systemctl", "restart", _UNIT], check=False)
        # systemd may have loaded our table again already, but then under a new handle.
        elif handle != self._handle and _restore_host_ports():
            self._handle = handle


def _table_handle() -> str | None:
    listed = subprocess.run(["nft", "--handle", "list", "table", "inet", "k3mesh"], capture_output=True, text=True)
    return listed.stdout.partition("\n")[0] or None


def _restore_host_ports() -> bool:
    """Whether nothing is left to try again."""
    done = True
    for file in _ATTACHMENTS.glob("*"):
        # A pod may go at any moment, and its file be half written.
        with suppress(OSError, ValueError, KeyError):
            attachment = json.loads(file.read_text())
            if _has_host_ports(attachment):
                done = _portmap("ADD", attachment) and done
                if not file.exists():
                    _portmap("DEL", attachment)
    return done


def _has_host_ports(attachment: dict[str, Any]) -> bool:
    """Files outlast a reboot, and other runtimes keep theirs in the same folder."""
    is_pod = any(name == "K8S_POD_NAME" for name, _ in attachment["cniArgs"])
    return is_pod and bool(attachment["capabilityArgs"]["portMappings"]) and _lives(attachment)


def _lives(attachment: dict[str, Any]) -> bool:
    return any(os.path.exists(link["sandbox"]) for link in attachment["result"]["interfaces"] if link.get("sandbox"))


def _portmap(command: str, attachment: dict[str, Any]) -> bool:
    """As the runtime called it. It adds only what is missing."""
    network = json.loads(base64.b64decode(attachment["config"]))
    runtime = (_K3S / "agent/etc/containerd/config.toml").read_text()
    folders = ":".join([*re.findall(r"""bin_dirs? = \[?["'](.+?)["']""", runtime), "/opt/cni/bin"])
    plugin = next((plugin for plugin in network["plugins"] if plugin["type"] == "portmap"), None)
    if plugin is None or not (program := shutil.which("portmap", path=folders)):
        return True
    config = plugin | {key: network[key] for key in ("name", "cniVersion")}
    config |= {"runtimeConfig": attachment["capabilityArgs"], "prevResult": attachment["result"]}
    environment = {
        "CNI_COMMAND": command,
        "CNI_CONTAINERID": attachment["containerId"],
        "CNI_IFNAME": attachment["ifName"],
        "CNI_NETNS": next(link["sandbox"] for link in attachment["result"]["interfaces"] if link.get("sandbox")),
        "CNI_PATH": folders,
        "PATH": ":".join([*_runtimes_path(), os.environ["PATH"], f"{_K3S}/data/current/bin/aux"]),
    }
    try:
        subprocess.run(
            [program], input=json.dumps(config), env=environment, capture_output=True, text=True, timeout=_SECONDS
        ).check_returncode()
    except subprocess.SubprocessError as error:
        print(f"the host ports of {attachment['containerId'][:12]} were not restored: {getattr(error, 'stdout', '')}")
        return False
    return True


def _runtimes_path() -> list[str]:
    """k3s chooses between the host's iptables and its own by the PATH that it gives containerd."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "comm").read_text() == "containerd\n" and "/k3s" in (process / "cgroup").read_text():
                return re.findall(r"(?:^|\0)PATH=([^\0]+)", (process / "environ").read_text(errors="replace"))
    return []
