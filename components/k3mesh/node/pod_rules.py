"""Remove the packet rules that k3s leaves behind. Its old host ports would shadow those of the next cluster."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from typing import Any

from .k3s import DATA
from .system import HostError, read, run

_THEIRS = re.compile("KUBE-|CNI-|FLANNEL|flanneld")
_FAMILIES = {"iptables": "ip_tables_names", "ip6tables": "ip6_tables_names"}


def remove() -> None:
    """Through nft, since k3s brings an iptables of its own and the host may have none."""
    ruleset = json.loads(run("nft", "--json", "list", "ruleset").stdout)["nftables"]
    if commands := list(_deletions(ruleset)):
        run("nft", "--json", "--file", "-", stdin=json.dumps({"nftables": commands}))
    for program, tables in _FAMILIES.items():
        if read(f"/proc/net/{tables}"):
            _remove_legacy(program)


def _deletions(ruleset: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A chain can go only once nothing jumps to it."""
    for rule in (entry["rule"] for entry in ruleset if "rule" in entry):
        jumps = (step[verb]["target"] for step in rule["expr"] for verb in ("jump", "goto") if verb in step)
        if any(map(_THEIRS.match, (rule["chain"], *jumps))):
            yield {"delete": {"rule": {key: rule[key] for key in ("family", "table", "chain", "handle")}}}
    for chain in (entry["chain"] for entry in ruleset if "chain" in entry):
        if _THEIRS.match(chain["name"]):
            yield {"delete": {"chain": {key: chain[key] for key in ("family", "table", "name")}}}


def _remove_legacy(program: str) -> None:
    search = f"{os.environ['PATH']}:{DATA}/data/current/bin/aux"
    save, restore = (shutil.which(f"{program}-{verb}", path=search) for verb in ("save", "restore"))
    if not save or not restore:
        raise HostError(f"k3s's legacy {program} rules stay until the next reboot")
    rules = run(save).stdout.splitlines(keepends=True)
    run(restore, stdin="".join(rule for rule in rules if not _THEIRS.search(rule)))
