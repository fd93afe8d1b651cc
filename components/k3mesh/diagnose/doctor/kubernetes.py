"""Verdicts on etcd, the servers and the nodes."""

from collections.abc import Iterator

from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.finding import RECONCILE, Code, Finding
from k3mesh.kube.client import is_ready
from k3mesh.lifecycle.k3s.membership import RESTORE, refuse_split
from k3mesh.plan.network.endpoint import API_PORT
from k3mesh.remote.report import Failure, by_common_end
from k3mesh.render.k3s import UNITS
from k3mesh.spec.problems import abridge


def servers(case: Case) -> Iterator[Finding]:
    survey, online = case.survey, case.job.online("server")
    unready = [name for name in survey.seen if name not in survey.ready and case.serves(name)]
    may_be_ready = [name for name in online if name not in survey.seen and case.serves(name)]
    if not survey.ready and not may_be_ready:
        broken = [name for name in survey.planned if name not in unready]
        cause = "No server is ready: etcd has no quorum, so the API is down. Running pods carry on."
        first = f"Bring back {abridge(broken)}" if broken else f"See {case.journal(online[0], UNITS['server'])}"
        fix = f"{first}. If most servers are lost for good, recover from a survivor or a snapshot. {RESTORE}"
        yield Finding(Code.ETCD_NO_QUORUM, tuple(broken or online), cause, fix)
    else:
        for name in (name for name in unready if not any(frozenset((name, other)) in case.cut for other in online)):
            fix = (
                f"See {case.journal(name, UNITS['server'])}. It needs TCP 2379 and 2380 to the other servers "
                "inside the mesh, and room on its disk."
            )
            yield Finding(Code.SERVER_NOT_READY, (name,), "k3s runs, but its /readyz fails.", fix)
    case.idle.update(unready)


def etcd(case: Case) -> Iterator[Finding]:
    survey = case.survey
    reinstall = "Power off those with the wrong data, reinstall them and change their generation."
    if foreign := [name for name, seen in survey.seen.items() if seen.ca_hash not in (case.job.tokens.ca_hash, None)]:
        case.idle.update(foreign)
        yield Finding(Code.ETCD_SPLIT, tuple(foreign), "Its CA is not this cluster's: it holds another's.", reinstall)
        return
    try:
        refuse_split(survey)
    except Failure:
        cause = "These servers are all ready, but are not members of one etcd cluster."
        case.idle.update(survey.ready)
        yield Finding(Code.ETCD_SPLIT, tuple(survey.ready), cause, reinstall)
        return
    for name, member in survey.members.items():
        if name not in survey.addresses:
            cause = f"etcd counts {member.name or 'a member'} at {name} towards its quorum, which the plan lacks."
            yield Finding(Code.ETCD_MEMBERS, (), cause, "Stop k3s on that machine, and delete its Node with kubectl.")
        elif member.is_learner and case.serves(name):
            fix = "A server that is joining is promoted within a minute. Otherwise run pulumi up."
            yield Finding(Code.ETCD_MEMBERS, (name,), "It is an etcd learner, with no vote.", fix)
    for name in survey.planned if survey.ready else ():
        if name not in survey.members and case.serves(name):
            case.idle.add(name)
            yield Finding(Code.ETCD_MEMBERS, (name,), "It is not a member of etcd.", f"{RECONCILE} It joins anew.")


def names(case: Case) -> Iterator[Finding]:
    for name, facts in case.seen("server").items():
        if facts.missing_names and case.serves(name):
            cause = (
                f"Its certificate lacks {abridge(facts.missing_names)}, "
                "so a client or node that uses that address fails to verify it."
            )
            fix = (
                "Remove any file of your own in /etc/rancher/k3s/config.yaml.d that sets tls-san, run pulumi up, "
                "and restart k3s there."
            )
            yield Finding(Code.SAN_MISSING, (name,), cause, fix)


def nodes(case: Case) -> Iterator[Finding]:
    seen = case.seen("server", "agent")
    closed = {
        (name, server): why
        for name, facts in seen.items()
        for server in case.job.online("server")
        if (why := facts.servers.get(case.address(server))) and case.sound(name, server)
    }
    case.cut |= set(map(frozenset, closed))
    for name, others in by_common_end(closed):
        (node, server), why = next(item for item in closed.items() if {name, others[0]} == set(item[0]))
        callers, callees = ([name], others) if node == name else (others, [name])
        cause = (
            f"{abridge(callers)} cannot connect to port {API_PORT} of {abridge(callees)} inside the mesh ({why}). "
            "A node must reach every server itself, not only the balancer, "
            f"or kubectl logs and exec fail through {server}."
        )
        fix = f"Remove what blocks TCP {API_PORT} on the mesh link: look at nft list ruleset and ufw on both ends."
        if len(callers) > 1 and not any(case.sound(other, server) for other in seen if other != server):
            case.idle.add(server)
        yield Finding(Code.SERVER_UNREACHABLE, (name, *others), cause, fix)
    for name in case.job.online("server", "agent") if case.nodes is not None else ():
        through = [server for server in case.survey.ready if case.sound(name, server)]
        if through and (finding := _node(case, name, through)):
            yield finding


def _node(case: Case, name: str, through: list[str]) -> Finding | None:
    node, logs = (case.nodes or {}).get(name), case.journal(name, UNITS[case.role(name)])
    if node is None:
        return Finding(Code.NODE_MISSING, (name,), "Kubernetes has no Node of this name.", f"{RECONCILE} Or see {logs}")
    if not is_ready(node):
        said = (entry.get("message") for entry in node["status"]["conditions"] if entry["type"] == "Ready")
        cause = f"Its Node is not Ready ({next(said, None) or 'no status yet'})."
        return Finding(Code.NODE_NOT_READY, (name,), cause, f"See kubectl describe node {name}, and {logs}")
    silent = {server: why for server in through if (why := case.facts.hosts[server].kubelets.get(name))}
    if not silent:
        return None
    why = next(iter(silent.values()))
    cause = f"Its kubelet does not answer through {abridge(silent)} ({why}), so kubectl logs and exec fail."
    fix = f"After a restart its tunnels return within a minute. Otherwise restart k3s on it, and see {logs}"
    return Finding(Code.KUBELET_UNREACHABLE, (name, *silent), cause, fix)
