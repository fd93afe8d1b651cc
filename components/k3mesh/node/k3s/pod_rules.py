"""Remove the packet rules that k3s leaves behind. Its old host ports would shadow those of the next cluster."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from ipaddress import ip_address, ip_network
from typing import Any

from ..system import HostError, read, run
from .control import DATA

# Of kube-proxy, the kubelet, network policies, flannel and Cilium. Preflight admits no other Kubernetes.
_OF_KUBERNETES = re.compile(
    r"KUBE-(SERVICES|EXTERNAL-SERVICES|NODEPORTS|NODE-PORT|POSTROUTING|FORWARD|FIREWALL|LOAD-BALANCER|IPTABLES-HINT"
    r"|SOURCE-RANGES-FIREWALL|KUBELET-CANARY|(MARK|PROXY|IPVS|ROUTER|SVC|SVL|SEP|EXT|FW|XLB|POD-FW|NWPLCY)-[A-Z0-9-]+)"
    r"|FLANNEL-(FWD|POSTRTG)|(OLD_)?CILIUM_\w+"
)
# Podman and nerdctl use the same CNI plugins, so the names alone do not say whose these are.
_OF_A_CONTAINER = re.compile(r"CNI-([DS]N-)?[0-9a-f]{21,24}")
_OF_ALL_HOST_PORTS = re.compile(r"CNI-HOSTPORT-(DNAT|SNAT|SETMARK|MASQ)")
_TABLES = ("filter", "nat", "mangle", "raw", "security")
_FAMILIES = {"iptables": "ip_tables_names", "ip6tables": "ip6_tables_names"}


def remove(pod_range: str | None) -> None:
    """Through nft, since k3s brings an iptables of its own and the host may have none."""
    ruleset = json.loads(run("nft", "--json", "list", "ruleset").stdout)["nftables"]
    if commands := list(_deletions(ruleset, pod_range)):
        run("nft", "--json", "--file", "-", stdin=json.dumps({"nftables": commands}))
    for program, legacy_tables in _FAMILIES.items():
        _remove_with(program, pod_range, needed=bool(read(f"/proc/net/{legacy_tables}")))


def _of_k3s(chains: dict[str, str], pod_range: str | None) -> set[str]:
    """`chains` has the text of each one's rules."""

    def names_a_pod(rules: str) -> bool:
        addresses = re.findall(r"\b\d+\.\d+\.\d+\.\d+\b", rules)
        return any(ip_address(address) in ip_network(pod_range) for address in addresses) if pod_range else False

    containers = set(filter(_OF_A_CONTAINER.fullmatch, chains))
    pods = {name for name in containers if names_a_pod(chains[name])}
    shared = filter(_OF_ALL_HOST_PORTS.fullmatch, chains if pods == containers else ())
    return {*filter(_OF_KUBERNETES.fullmatch, chains), *pods, *shared}


def _deletions(ruleset: list[dict[str, Any]], pod_range: str | None) -> Iterator[dict[str, Any]]:
    """A chain can go only once nothing jumps to it."""
    texts = {chain["name"]: "" for chain in _in_tables_of_iptables(ruleset, "chain")}
    for rule in _in_tables_of_iptables(ruleset, "rule"):
        texts[rule["chain"]] += json.dumps(rule["expr"])
    ours = _of_k3s(texts, pod_range)
    for rule in _in_tables_of_iptables(ruleset, "rule"):
        jumps = (step[verb]["target"] for step in rule["expr"] for verb in ("jump", "goto") if verb in step)
        if not ours.isdisjoint((rule["chain"], *jumps)):
            yield {"delete": {"rule": {key: rule[key] for key in ("family", "table", "chain", "handle")}}}
    for chain in _in_tables_of_iptables(ruleset, "chain"):
        if chain["name"] in ours:
            yield {"delete": {"chain": {key: chain[key] for key in ("family", "table", "name")}}}


def without_k3s(saved: str, pod_range: str | None) -> str:
    """Of what iptables-save printed."""
    texts = dict.fromkeys(re.findall(r"^:(\S+)", saved, re.MULTILINE), "")
    for chain, rule in re.findall(r"^-A (\S+) (.*)", saved, re.MULTILINE):
        texts[chain] += f" {rule}"
    ours = _of_k3s(texts, pod_range)

    def is_ours(line: str) -> bool:
        named = re.findall(r"(?:^:|^-A | -[jg] )(\S+)", re.sub(r'"[^"]*"', "", line))
        return not ours.isdisjoint(named) or '--comment "flanneld ' in line

    return "".join(line for line in saved.splitlines(keepends=True) if not is_ours(line))


def _in_tables_of_iptables(ruleset: list[dict[str, Any]], kind: str) -> Iterator[dict[str, Any]]:
    found = (entry[kind] for entry in ruleset if kind in entry)
    return (one for one in found if one["family"] in ("ip", "ip6") and one["table"] in _TABLES)


def _remove_with(program: str, pod_range: str | None, needed: bool) -> None:
    """nft sees neither legacy tables nor iptables' comments, by which alone some rules are known."""
    search = f"{os.environ['PATH']}:{DATA}/data/current/bin/aux"
    save, restore = (shutil.which(f"{program}-{verb}", path=search) for verb in ("save", "restore"))
    if save and restore:
        saved = run(save, check=needed).stdout
        if (rest := without_k3s(saved, pod_range)) != saved:
            run(restore, stdin=rest)
    elif needed:
        raise HostError(f"k3s's legacy {program} rules stay until the next reboot")
