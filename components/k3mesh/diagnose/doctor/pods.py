"""Verdicts on the pod network and on the cluster's DNS."""

from collections.abc import Iterator
from itertools import permutations

from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.finding import Code, Finding
from k3mesh.kube.client import is_ready
from k3mesh.lifecycle.addons import dns_health
from k3mesh.lifecycle.cni import pod_network
from k3mesh.remote.report import by_common_end
from k3mesh.spec.problems import abridge


def agents(case: Case) -> Iterator[Finding]:
    """Cilium's agent lists its own node among the gateways, so none at all means no agent."""
    for name, facts in case.seen("server", "agent").items() if case.job.k3s.cni.by_chart else ():
        if facts.pod_paths == {} and case.serves(name):
            cause = "Cilium's agent does not answer. Running pods carry on, but none starts and no Service changes."
            fix = "See kubectl -n kube-system get pods -o wide -l k8s-app=cilium, and their logs. Or run pulumi up."
            yield Finding(Code.CNI_DOWN, (name,), cause, fix)


def network(case: Case) -> Iterator[Finding]:
    mtu, cni = case.job.k3s.pod_mtu, case.job.k3s.cni
    addresses = pod_network.gateways(case.nodes or {}, cni)
    seen = {name: facts.pod_paths for name, facts in case.seen("server", "agent").items() if name in addresses}
    tried = {name: paths for name, paths in seen.items() if paths is not None and is_ready((case.nodes or {})[name])}

    # A node without Cilium's agent has tried nothing.
    tried = {name: paths for name, paths in tried.items() if paths or not cni.by_chart}

    def passes(source: str, target: str) -> bool:
        path = tried[source].get(addresses[target])
        return path is not None and path.mtu == mtu

    # An echo tests both directions, so one that came back is the true result.
    broken = [
        pair for pair in permutations(tried, 2) if case.sound(*pair) and not (passes(*pair) or passes(*pair[::-1]))
    ]
    case.cut |= set(map(frozenset, broken))
    for name, others in by_common_end(broken):
        cause = f"The mesh works, but pods' packets of {mtu} bytes do not pass between {name} and {abridge(others)}."
        yield Finding(Code.POD_NETWORK, (name, *others), cause, pod_network.fix(cni))


def dns(case: Case) -> Iterator[Finding]:
    """Any trouble with a node explains it, since that node may have one of CoreDNS's pods."""
    nodes, wanted = case.job.online("server", "agent"), case.job.k3s.dns
    all_serve = all(case.serves(name) and is_ready((case.nodes or {}).get(name)) for name in nodes)
    guarded = any(facts.dns_has_policy for facts in case.seen("server").values())
    failing = {name: facts.dns for name, facts in case.seen("server", "agent").items() if facts.dns}
    if wanted and failing and all_serve and not guarded and not any(pair <= set(nodes) for pair in case.cut):
        cause = f"{wanted.name} does not resolve at {wanted.address} ({next(iter(failing.values()))})."
        yield Finding(Code.DNS_DOWN, tuple(failing), cause, dns_health.FIX)
