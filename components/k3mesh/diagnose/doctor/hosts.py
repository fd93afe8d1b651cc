"""Verdicts on hosts: who answers, and whether their services run."""

from collections.abc import Iterator, Sequence

from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.facts import HostFacts, Silence
from k3mesh.diagnose.doctor.finding import RECONCILE, Code, Finding
from k3mesh.lifecycle.hosts.host_checks import MOST_SKEW_SECONDS
from k3mesh.lifecycle.k3s.verify import OFFLINE_BUT_RUNNING, OFFLINE_FIX
from k3mesh.node.host.disks import FIX as DISK_FIX
from k3mesh.remote.session import Fault
from k3mesh.render import haproxy
from k3mesh.render.k3s import UNITS
from k3mesh.render.service import TUNNEL_UNIT
from k3mesh.spec.problems import abridge

_NO_CONNECTION = (Fault.UNREACHABLE, Fault.DROPPED, Fault.HUNG)
_UNIT_CODES = {haproxy.UNIT: Code.HAPROXY_DOWN} | dict.fromkeys(UNITS.values(), Code.K3S_DOWN)
_STATES = {"inactive": "is stopped", "failed": "has failed", "crashing": "keeps exiting", "deactivating": "is stopping"}


def answers(case: Case) -> Iterator[Finding]:
    silent = case.facts.silent
    if not case.facts.hosts and all(silence.fault in _NO_CONNECTION for silence in silent.values()):
        api = "Nor does the API." if case.facts.from_here else "The API does, so the cluster is running."
        yield Finding(
            Code.NO_HOST_ANSWERS,
            tuple(silent),
            f"No host answers SSH from this machine ({next(iter(silent.values())).said}). {api}",
            "Check this machine's network, VPN and jump host. At Hetzner, sshCidrs or else adminCidrs must hold your "
            "present address: add it and run pulumi up, which opens the firewall before it logs in. On a slow link, "
            "raise --timeout.",
        )
        return
    for name, silence in silent.items():
        yield _silent(case, name, silence)
    for name, facts in case.facts.hosts.items():
        if facts.gaps:
            gaps = "; ".join(f"{fact}: {why}" for fact, why in facts.gaps.items())
            yield _not_examined(name, gaps)
        if abs(facts.skew) > MOST_SKEW_SECONDS:
            way = "ahead of" if facts.skew > 0 else "behind"
            cause = f"Its clock is {round(abs(facts.skew), -1):.0f} s {way} this machine's, which breaks certificates."
            yield Finding(Code.CLOCK_SKEW, (name,), cause, "Run timedatectl set-ntp true on whichever is wrong.")


def _not_examined(name: str, why: str) -> Finding:
    fix = "If it is overloaded or far away, allow more time with --timeout. Otherwise look at its disk and memory."
    return Finding(Code.NOT_EXAMINED, (name,), f"Some of its checks did not finish ({why}).", fix)


def _silent(case: Case, name: str, silence: Silence) -> Finding:
    in_mesh = any(case.path(peer, name) for peer in case.facts.hosts)
    kubelets = [facts.kubelets.get(name, "not asked") for facts in case.seen("server").values()]
    frozen = silence.fault is Fault.HUNG and None not in kubelets
    # A kernel answers in the mesh while all else hangs. Only a silent kubelet shows that it is not just sshd.
    if not in_mesh or (frozen and name in case.job.k3s.nodes):
        case.lost.add(name)
    if silence.fault is None:
        return _not_examined(name, silence.said)
    if silence.fault not in _NO_CONNECTION:
        code = Code.HOST_KEY_CHANGED if silence.fault is Fault.HOST_KEY else Code.SSH_REFUSED
        return Finding(code, (name,), f"It was not examined: {silence.cause}", silence.fix)
    login = case.job.access.logins[name]
    otherwise = f"If it stays down for now, set offline: [{name}]; if for good, remove it from the stack file."
    if frozen:
        cause = f"It accepts connections at {login.address} and then says nothing: it hangs, or is badly overloaded."
        return Finding(Code.HOST_FROZEN, (name,), cause, f"Reset it; if it is only slow, raise --timeout. {otherwise}")
    if in_mesh:
        cause = f"It answers in the mesh, but SSH to {login.address} fails ({silence.said}), so it was not examined."
        fix = "Check sshd there, and any firewall or jump host on the way. On a slow link, raise --timeout."
        return Finding(Code.SSH_BLOCKED, (name,), cause, fix)
    cause = f"It answers neither SSH at {login.address} ({silence.said}) nor any host in the mesh."
    deleted = " If the VM was deleted, run pulumi up --refresh." if login.provisioned else ""
    return Finding(Code.HOST_DOWN, (name,), cause, f"Power it on, or fix its network.{deleted} {otherwise}")


def offline(case: Case) -> Iterator[Finding]:
    for name in case.job.mesh.offline:
        if any(case.address(name) in facts.offline_peers for facts in case.facts.hosts.values()):
            yield Finding(Code.OFFLINE_RUNNING, (name,), OFFLINE_BUT_RUNNING, OFFLINE_FIX)


def disks(case: Case) -> Iterator[Finding]:
    for name, facts in case.facts.hosts.items():
        for mount, left in facts.full_disks.items():
            case.idle.add(name)
            fix = f"{DISK_FIX} k3s then recovers by itself; a restart does not help."
            yield Finding(Code.DISK_FULL, (name,), f"Its disk at {mount} is full, with {left} left.", fix)


def services(case: Case) -> Iterator[Finding]:
    for name, facts in case.facts.hosts.items():
        if facts.units is None:
            continue
        main = UNITS.get(case.role(name), haproxy.UNIT)
        if TUNNEL_UNIT not in facts.units or main not in facts.units:
            (case.idle if TUNNEL_UNIT in facts.units else case.lost).add(name)
            case.blank.add(name)
            cause = "It is in the plan, but pulumi up has not finished setting it up."
            yield Finding(Code.NOT_INSTALLED, (name,), cause, "Run pulumi up: it resumes, and says what stops it.")
        elif facts.tunnel is None and "tunnel" not in facts.gaps:
            # k3s and the other units that live on the tunnel stop with it.
            case.lost.add(name)
            fix = f"Start it anew, and k3s with it: {case.as_root(name, f'systemctl restart {TUNNEL_UNIT}')}"
            yield Finding(Code.TUNNEL_DOWN, (name,), "Its WireGuard link is gone or down.", fix)
        else:
            yield from _stopped(case, name, facts, main)
        if facts.denials:
            yield _denied(case, name, facts.denials)


def _denied(case: Case, name: str, denials: Sequence[str]) -> Finding:
    cause = f"In the last hour SELinux has refused our services something: {abridge(denials)}."
    fix = f"{RECONCILE} If it goes on, see why: {case.as_root(name, 'ausearch -i -m avc -ts today')}"
    return Finding(Code.SERVICE_DOWN, (name,), cause, fix)


def _stopped(case: Case, name: str, facts: HostFacts, main: str) -> Iterator[Finding]:
    for unit, seen in (facts.units or {}).items():
        how = _STATES.get(seen.state)
        if unit == haproxy.UNIT and facts.balancer.backends is None and "balancer" not in facts.gaps:
            how = how or "runs but does not answer"
        if not how or (facts.full_disks and seen.state == "crashing"):
            continue
        code = _UNIT_CODES.get(unit, Code.SERVICE_DOWN)
        fix = f"Start it with systemctl restart {unit} there. To see why it ended: {case.journal(name, unit)}"
        if unit == main:
            case.idle.add(name)
            if facts.tombstone:
                how, fix = "does not start, since this server was removed from etcd", f"{RECONCILE} It joins anew."
        yield Finding(code, (name,), f"{unit} {how}.", fix)
