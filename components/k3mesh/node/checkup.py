"""What `k3mesh doctor` wants to know of a host, asked all at once and within one deadline. Nothing here writes."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import cycle
from typing import Any

from . import holder
from .host import denials, disks, installed, updates
from .host.systems import this_system
from .k3s import api, control, release, snapshots
from .network import mesh, pod_network, probe, web
from .system import read

Questions = dict[str, dict[str, Any]]
"""The arguments of each part that applies to this host."""
Probes = dict[tuple[str, ...], Callable[[], Any]]
_SMALL = 64
_SMALLEST_MTU = 576
_SIZES_AT_ONCE = 30
_TIMING_SECONDS = 0.4
_TURNS = 8
_NO_ANSWER = "no answer in time"
# For these, silence is an answer.
_WHEN_SILENT = {
    "join_urls": {"kind": "unreachable", "detail": _NO_ANSWER},
    "servers": _NO_ANSWER,
    "kubelets": _NO_ANSWER,
    "web_ports": _NO_ANSWER,
    "reboot": None,
    "ready": False,
    "members": None,
    "nodes": None,
    "missing_names": None,
    "dns_has_policy": False,
}


def gather(seconds: float, asked: Questions) -> dict[str, Any]:
    """What fails is named under `gaps`."""
    parts: dict[str, Callable[..., Probes]] = {
        "host": partial(_host, seconds),
        "balancer": _balancer,
        "web": _web,
        "node": _node,
        "pods": partial(_pods, seconds),
        "server": _server,
    }
    probes = {key: work for part, arguments in asked.items() for key, work in parts[part](**arguments).items()}
    answers = _all_at_once(probes, seconds)
    facts: dict[str, Any] = {"gaps": {}, "time": time.time(), "utc_offset": time.localtime().tm_gmtoff}
    for key in probes:
        answer = answers.get(key, TimeoutError(_NO_ANSWER))
        if isinstance(answer, Exception) and key[0] not in _WHEN_SILENT:
            facts["gaps"][key[0]] = str(answer)
            continue
        answer = _WHEN_SILENT[key[0]] if isinstance(answer, Exception) else answer
        if len(key) == 1:
            facts[key[0]] = answer
        else:
            facts.setdefault(key[0], {})[key[1]] = answer
    _time_again(facts.get("paths", {}))
    return facts


def _all_at_once(probes: Mapping[Any, Callable[[], Any]], seconds: float) -> dict[Any, Any]:
    """What each has returned or raised by the deadline. No pool, since a pool waits for its stragglers."""
    answers: dict[Any, Any] = {}

    def answer(key: Any) -> None:
        try:
            answers[key] = probes[key]()
        except Exception as error:
            answers[key] = error

    deadline = time.monotonic() + seconds
    threads = [threading.Thread(target=answer, args=(key,), daemon=True) for key in probes]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return dict(answers)


def _host(
    seconds: float,
    owners: list[str],
    link: str,
    mtu: int,
    peers: list[str],
    offline: list[str],
    rules: str,
    placeholder: str,
) -> Probes:
    has_selinux = this_system().has_selinux()
    return {
        ("offline_peers",): lambda: list(probe.echo(offline, _SMALL, seconds / 2)),
        ("paths",): partial(_paths, peers, mtu, seconds),
        ("roster",): partial(mesh.read_roster, owners),
        ("units",): installed.units,
        ("full_disks",): disks.full,
        ("reboot",): updates.reboot_reason,
        ("files",): partial(installed.files, placeholder),
        ("firewall",): partial(installed.firewall, rules),
        ("tunnel",): partial(installed.tunnel, link),
        ("selinux",): lambda: has_selinux,
        ("denials",): lambda: denials.recent(installed.unit_names()) if has_selinux else [],
    }


def _paths(peers: list[str], mtu: int, seconds: float) -> dict[str, dict[str, float]]:
    """The delay and the largest packet of each peer that answers."""
    sizes = _all_at_once({size: partial(probe.echo, peers, size, seconds / 2) for size in (_SMALL, mtu)}, seconds)
    for failure in (answer for answer in sizes.values() if isinstance(answer, Exception)):
        raise failure
    delays = sizes[mtu] | sizes[_SMALL]
    narrow = [peer for peer in delays if peer not in sizes[mtu]]
    largest = _largest(narrow, mtu) if narrow else {}
    return {peer: {"delay": delay, "mtu": largest.get(peer, mtu)} for peer, delay in delays.items()}


def _time_again(paths: dict[str, dict[str, float]]) -> None:
    """The least of several, once the other probes are over: a busy host only ever adds to the link's own delay."""
    peers, deadline = list(paths), time.monotonic() + _TIMING_SECONDS
    for turn in cycle(range(min(len(peers), _TURNS))):
        for peer, delay in probe.echo(peers[turn::_TURNS], _SMALL, 0.1).items():
            paths[peer]["delay"] = min(paths[peer]["delay"], delay)
        if time.monotonic() > deadline:
            return
        time.sleep(0.01)


def _largest(peers: list[str], mtu: int) -> dict[str, int]:
    """Many sizes at once, coarsely and then finely: a search by halves would wait out each miss in turn."""
    works = dict.fromkeys(peers, 0)

    def try_sizes(sizes: Iterable[int]) -> None:
        for size, answered in _all_at_once({size: partial(probe.echo, peers, size, 0.1) for size in sizes}, 1).items():
            works.update({peer: max(size, works[peer]) for peer in answered})

    step = (mtu - _SMALLEST_MTU) // _SIZES_AT_ONCE + 1
    try_sizes(range(mtu, _SMALLEST_MTU, -step))
    if least := min(works.values()):
        try_sizes(range(least, min(least + step, mtu), step // _SIZES_AT_ONCE + 1))
    return works


def _balancer(address: str | None, socket_path: str) -> Probes:
    return {("balancer",): partial(holder.report, address, socket_path)}


def _web(address: str, ports: list[int]) -> Probes:
    return {("web_ports", str(port)): partial(web.silence, address, port, port == 443, False) for port in ports}


def _node(version: str, images: bool, urls: list[str], ca_hash: str, servers: list[str], port: int) -> Probes:
    def closed(address: str) -> str | None:
        return probe.closed_ports([address], port).get(address)

    return {
        ("release_is_current",): partial(release.is_current, version, images),
        ("certificates",): control.certificates,
        ("config_files",): installed.config_files,
        **{("join_urls", url): partial(probe.join_url, url, ca_hash) for url in urls},
        **{("servers", address): partial(closed, address) for address in servers},
    }


def _pods(seconds: float, mtu: int | None, dns: dict[str, str] | None) -> Probes:
    probes: Probes = {}
    if mtu:
        probes["pod_paths",] = lambda: _paths(pod_network.gateways(), mtu, seconds)
    if dns:
        probes["dns",] = partial(pod_network.lookup_fault, dns["address"], dns["name"], seconds * 2 / 3)
    return probes


def _server(address: str, port: int, names: list[str], nodes: list[str]) -> Probes:
    authority = read(control.DATA / "server/tls/server-ca.crt")

    def silence(node: str) -> str | None:
        return api.silent_kubelets([node]).get(node)

    return {
        ("authority",): lambda: authority,
        ("tombstone",): (control.DATABASE / "etcd/tombstone").exists,
        ("snapshots",): lambda: [snapshot["time"] for snapshot in snapshots.listed()],
        ("ready",): api.is_ready,
        ("members",): api.members,
        ("nodes",): _nodes,
        ("dns_has_policy",): _dns_has_policy,
        ("missing_names",): partial(probe.missing_names, address, port, authority or "", names),
        **{("kubelets", node): partial(silence, node) for node in nodes},
    }


def _dns_has_policy() -> bool:
    status, answer = api.request("GET", "/apis/networking.k8s.io/v1/namespaces/kube-system/networkpolicies")
    return status == 200 and bool(answer["items"])


def _nodes() -> dict[str, Any] | None:
    """Without the lists of images and managed fields, which are most of a Node."""
    status, answer = api.request("GET", "/api/v1/nodes")
    if status != 200:
        return None
    return {
        node["metadata"]["name"]: {
            "metadata": node["metadata"] | {"managedFields": None},
            "spec": node["spec"],
            "status": {"conditions": node["status"].get("conditions", [])},
        }
        for node in answer["items"]
    }
