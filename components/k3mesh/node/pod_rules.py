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
_TABLES = ("filter", "nat", "mangle", "raw", "security")
_FAMILIES = {"iptables": "ip_tables_names", "ip6tables": "ip6_tables_names"}


def remove() -> None:
    """Through nft, since k3s brings an iptables of its own and the host may have none."""
    ruleset = json.loads(run("nft", "--json", "list", "ruleset").stdout)["nftables"]
    if commands := list(_deletions(ruleset)):
        run("nft", "--json", "--file", "-", stdin=json.dumps({"nftables": commands}))
    for program, legacy_tables in _FAMILIES.items():
        _remove_with(program, needed=bool(read(f"/proc/net/{legacy_tables}")))


def _deletions(ruleset: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A chain can go only once nothing jumps to it."""
    for rule in _in_tables_of_iptables(ruleset, "rule"):
        jumps = (step[verb]["target"] for step in rule["expr"] for verb in ("jump", "goto") if verb in step)
        if any(map(_THEIRS.match, (rule["chain"], *jumps))):
            yield {"delete": {"rule": {key: rule[key] for key in ("family", "table", "chain", "handle")}}}
    for chain in _in_tables_of_iptables(ruleset, "chain"):
        if _THEIRS.match(chain["name"]):
            yield {"delete": {"chain": {key: chain[key] for key in ("family", "table", "name")}}}


def _in_tables_of_iptables(ruleset: list[dict[str, Any]], kind: str) -> Iterator[dict[str, Any]]:
    found = (entry[kind] for entry in ruleset if kind in entry)
    return (one for one in found if one["family"] in ("ip", "ip6") and one["table"] in _TABLES)


def _remove_with(program: str, needed: bool) -> None:
    """nft sees neither legacy tables nor iptables' comments, by which alone some rules are known."""
    search = f"{os.environ['PATH']}:{DATA}/data/current/bin/aux"
    save, restore = (shutil.which(f"{program}-{verb}", path=search) for verb in ("save", "restore"))
    if save and restore:
        rules = run(save, check=needed).stdout.splitlines(keepends=True)
        if any(map(_THEIRS.search, rules)):
            run(restore, stdin="".join(rule for rule in rules if not _THEIRS.search(rule)))
    elif needed:
        raise HostError(f"k3s's legacy {program} rules stay until the next reboot")
