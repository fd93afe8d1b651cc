"""Every verdict, from the ground up. Each marks on the case what it explains, and later ones leave that alone."""

from collections.abc import Iterator
from dataclasses import replace

from k3mesh.diagnose.doctor import balancers, drift, hetzner, hosts, kubernetes, mesh, pods, upkeep
from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.finding import Code, Finding, merged
from k3mesh.spec.problems import abridge

_IN_ORDER = (
    *(hosts.disks, hosts.services, mesh.peers, mesh.paths),
    *(kubernetes.etcd, kubernetes.servers, kubernetes.names, kubernetes.nodes),
    *(pods.agents, pods.network, pods.dns, hosts.offline),
    *(balancers.address, hetzner.verdicts, balancers.move_command, balancers.backends, balancers.other_balancer),
)
_BREAK_THE_ENDPOINT = {
    *(Code.ETCD_NO_QUORUM, Code.ETCD_SPLIT, Code.SAN_MISSING),
    *(Code.ADDRESS_UNHELD, Code.ADDRESS_SPLIT, Code.HETZNER_DISAGREES, Code.MOVE_FAILS),
}


def judge(case: Case) -> list[Finding]:
    found = list(hosts.answers(case))
    if case.facts.hosts:
        found += [finding for verdict in _IN_ORDER for finding in verdict(case)]
        explained = any(finding.code in _BREAK_THE_ENDPOINT for finding in found)
        found += balancers.joining(case, explained or not all(map(case.serves, case.active_balancers)))
        found += [*upkeep.certificates(case), *upkeep.snapshots(case), *drift.hosts(case), *drift.labels(case)]
    hide = case.job.without_secrets
    return [replace(finding, cause=hide(finding.cause), fix=hide(finding.fix)) for finding in merged(found)]


def remarks(case: Case, findings: list[Finding]) -> Iterator[str]:
    """What is worth knowing, and is no fault of the cluster."""
    members, facts = case.job.mesh.members, case.facts
    if offline := case.job.mesh.offline:
        yield f"Listed in offline, so not examined: {abridge(offline)}."
    if case.history.unfinished:
        yield f"The last pulumi up has not finished these phases: {', '.join(case.history.unfinished)}. Run it again."
    if departing := [name for name in case.roster.entries if name not in members]:
        yield f"Out of the plan but not yet retired: {abridge(departing)}. pulumi up removes them."
    if strangers := [name for name in case.nodes or () if name not in members and name not in departing]:
        yield f"Nodes that are not in the plan: {abridge(strangers)}."
    if stale := [f"{name} ({seen.reboot})" for name, seen in facts.hosts.items() if seen.reboot]:
        yield f"Waiting for a reboot: {abridge(stale)}. k3mesh patch takes them in turn."
    if slow := balancers.deprioritised(case):
        yield (
            f"Deprioritised by a balancer, as slow or restarting: {abridge(slow)}. If that lasts, lower their load, "
            "take distant hosts out of the balancers' site, or change reconcile."
        )
    if facts.hetzner and facts.hetzner.error and not any(finding.code is Code.HETZNER_API for finding in findings):
        yield f"Hetzner could not be asked from this machine ({case.job.without_secrets(facts.hetzner.error)})."
    if facts.bucket and facts.bucket.error and not facts.bucket.refused:
        yield f"The bucket was not checked: {case.job.without_secrets(facts.bucket.error)}"
    if facts.from_here and not findings:
        yield (
            f"This machine cannot use {case.job.k3s.endpoint.url} ({facts.from_here.detail}). kubectl needs a route "
            "and a place in adminCidrs. If it stopped working at a failover, set endpoint.virtualMac."
        )
