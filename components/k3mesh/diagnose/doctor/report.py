"""Everything that doctor saw and found, as the data that `--json` prints and the tables are drawn from."""

from datetime import datetime
from typing import Any

from k3mesh.diagnose.doctor.balancers import backend_states
from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.upkeep import first_expiry, newest_snapshot
from k3mesh.diagnose.doctor.verdicts import judge, remarks
from k3mesh.kube.client import is_ready
from k3mesh.plan.hetzner.failover import HetznerFailover

Report = dict[str, Any]


def report(case: Case) -> Report:
    findings = judge(case)
    return {
        "cluster": case.job.k3s.name,
        "healthy": not findings,
        "findings": [
            {
                "code": one.code,
                "host": next(iter(one.hosts), None),
                "hosts": one.hosts,
                "cause": one.cause,
                "cure": one.fix,
            }
            for one in findings
        ],
        "notes": list(remarks(case, findings)),
        "hosts": {name: _host(case, name) for name in case.job.mesh.members},
        "mesh": {"mtu": case.job.mesh.mtu, "paths": _paths(case)},
        "address": _address(case),
        "frontends": {
            frontend.name: {"port": frontend.port, "backends": backend_states(case, frontend)}
            for frontend in case.job.balancers.frontends
        },
        "etcd": {name: "learner" if member.is_learner else "voter" for name, member in case.survey.members.items()},
        "servers": {name: _server(case, name) for name in case.seen("server")},
    }


def _moment(time: datetime | None) -> str | None:
    return time.isoformat(timespec="seconds") if time else None


def _host(case: Case, name: str) -> Report:
    facts, node = case.facts.hosts.get(name), (case.nodes or {}).get(name)
    return {
        "role": case.role(name),
        "balances": name in case.job.balancers.balancers,
        "meshAddress": case.address(name),
        "state": "examined" if facts else "silent" if name in case.facts.silent else "offline",
        "nodeReady": is_ready(node) if node else None,
        "needsReboot": bool(facts.reboot) if facts else None,
        "certificatesExpire": _moment(first_expiry(facts)) if facts else None,
        "joinUrls": {url: fault is None for url, fault in facts.join_urls.items()} if facts else {},
    }


def _paths(case: Case) -> Report:
    def one(source: str, target: str) -> Report | None:
        path = case.path(source, target)
        return {"delayMs": round(path.delay, 2), "mtu": path.mtu} if path else None

    return {
        source: {target: one(source, target) for target in case.job.access.logins if target != source}
        for source, facts in case.facts.hosts.items()
        if facts.paths is not None
    }


def _address(case: Case) -> Report:
    failover = case.job.balancers.failover
    ips = failover.floating_ips if isinstance(failover, HetznerFailover) else {}
    return {
        "url": case.job.k3s.endpoint.url,
        "holders": case.active_balancers,
        "hetzner": {ips[ip]: server for ip, server in case.routed_to.items()} or None,
        "answersThisMachine": case.facts.from_here is None,
    }


def _server(case: Case, name: str) -> Report:
    facts, sans = case.facts.hosts[name], case.job.k3s.endpoint.sans
    return {
        "ready": facts.ready,
        "sans": None if facts.missing_names is None else {san: san not in facts.missing_names for san in sans},
        "kubelets": {node: why is None for node, why in facts.kubelets.items()},
        "newestSnapshot": _moment(newest_snapshot(facts)),
    }
