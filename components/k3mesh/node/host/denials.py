"""What SELinux has lately refused our services. Nothing here writes."""

import os
import re
import time
from pathlib import Path

from ..system import run

RECENT_SECONDS = 3600
_LOG = Path("/var/log/audit/audit.log")
_LAST_BYTES = 2 * 2**20
_DENIAL = re.compile(r"audit\((\d+)\.\d+:\d+\): +avc: +denied +\{ (.*?) \} for +(.*)")
# The owner may run these too, with the same label. Pods are the user's, and are left out.
_DOMAINS = {
    "haproxy_t": ("k3mesh-haproxy.service",),
    "keepalived_t": ("k3mesh-keepalived.service",),
    "wireguard_t": ("wg-quick@k3mesh.service",),
    "container_runtime_t": ("k3s.service", "k3s-agent.service"),
    "k3s_root_t": ("k3s.service", "k3s-agent.service"),
}
_OUR_FILES = re.compile(r"k3mesh|^k3s$|/k3s$|^firewall\.nft$")


def recent(units: list[str]) -> list[str]:
    """Those of the last hour, since the boot, that concern `units` or our files."""
    since = time.time() - min(RECENT_SECONDS, time.clock_gettime(time.CLOCK_BOOTTIME))
    return concerning(_records(), units, since)


def _records() -> str:
    """auditd takes them if it runs, and otherwise the kernel logs them."""
    logged = run("journalctl", "--dmesg", "--output=cat", "--lines=2000", "--no-pager", check=False).stdout
    if not _LOG.exists():
        return logged
    with _LOG.open("rb") as log:
        log.seek(max(0, os.fstat(log.fileno()).st_size - _LAST_BYTES))
        return logged + log.read().decode(errors="replace")


def concerning(records: str, units: list[str], since: float) -> list[str]:
    found = []
    for when, action, details in _DENIAL.findall(records):
        fields = {key: value.strip('"') for key, value in re.findall(r'(\w+)=("[^"]*"|\S+)', details)}
        source, target = (_type(fields.get(context, "")) for context in ("scontext", "tcontext"))
        file = fields.get("path") or fields.get("name") or ""
        is_ours = set(_DOMAINS.get(source, ())) & set(units) or (source != "container_t" and _OUR_FILES.search(file))
        # In permissive mode it is logged, and allowed.
        if is_ours and int(when) >= since and fields.get("permissive") != "1":
            port = fields.get("dest") or fields.get("src")
            what = f"port {port}" if port else file or fields.get("tclass")
            found.append(f"{fields.get('comm', source)} may not {action.replace(' ', ', ')} {what} ({target})")
    return list(dict.fromkeys(found))


def _type(context: str) -> str:
    """From user:role:type:level."""
    return "".join(context.split(":")[2:3])
