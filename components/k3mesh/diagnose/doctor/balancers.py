"""Verdicts on the floating address, on HAProxy's backends, and on the way that nodes join by."""

from collections.abc import Iterator

from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.finding import RECONCILE, Code, Finding
from k3mesh.plan.balancers import INGRESS, Frontend
from k3mesh.plan.network.failover import MovedByCommand, RoutedAddress
from k3mesh.remote.report import by_common_end
from k3mesh.render import keepalived
from k3mesh.spec.problems import abridge


def backend_states(case: Case, frontend: Frontend) -> dict[str, dict[str, bool]]:
    """For each balancer whose HAProxy answers: whether each planned backend passes the patient checks."""
    checked = (f"{frontend.name}_ready", f"{frontend.name}_thorough")
    return {
        balancer: {
            name: name in seen.get(checked[0], {}) and all(seen.get(kind, {}).get(name, True) for kind in checked)
            for name in frontend.backends
        }
        for balancer, facts in case.balancers.items()
        if (seen := facts.balancer.backends) is not None
    }


def deprioritised(case: Case) -> list[str]:
    """Backends that are up, but fail a balancer's quick check or are set aside."""
    slow = set()
    for frontend in case.job.balancers.frontends:
        for balancer, ups in backend_states(case, frontend).items():
            seen = case.facts.hosts[balancer].balancer.backends or {}
            quick = seen.get(f"{frontend.name}_pulse") or seen.get(f"{frontend.name}_prompt", {})
            slow |= {name for name, up in ups.items() if up and not quick.get(name, True) and case.serves(name)}
    return sorted(slow)


def address(case: Case) -> Iterator[Finding]:
    plan, active, floating = case.job.balancers, case.active_balancers, case.job.k3s.endpoint.address
    over_mesh = isinstance(plan.failover, RoutedAddress)
    online = [name for name in plan.balancers if name in case.job.access.logins]
    unseen = [name for name in online if name not in case.facts.hosts and case.serves(name)]
    departing = case.roster.balancers.keys() - plan.balancers.keys()
    # If the election runs over the mesh, a broken path there already explains two winners.
    if len(active) > 1 and (not over_mesh or case.sound(*active[:2])):
        link = "on the mesh link" if over_mesh else "between them"
        cause = f"{' and '.join(active)} each hold {floating}: they do not hear each other, so connections break."
        fix = f"Let VRRP (IP protocol 112) through {link}, and remove the address if it was added by hand."
        yield Finding(Code.ADDRESS_SPLIT, tuple(active), cause, fix)
    elif online and not active and not unseen and not departing and (case.survey.ready or not case.survey.seen):
        able = [name for name in online if case.serves(name)]
        cause = f"No balancer holds {floating}, so " + (
            "it cannot fail over." if over_mesh else "nothing answers there."
        )
        fix = (
            f"keepalived stands aside while it is stopped, or while HAProxy is or has no backend. "
            f"See {case.journal(able[0], keepalived.UNIT)}"
            if able
            else "Bring a balancer back: it takes the address by itself."
        )
        yield Finding(Code.ADDRESS_UNHELD, tuple(online), cause, fix)


def move_command(case: Case) -> Iterator[Finding]:
    for name in case.active_balancers if isinstance(case.job.balancers.failover, MovedByCommand) else ():
        if (moved := case.facts.hosts[name].balancer.assignment) and moved.error:
            cause = f"It is the active balancer, but endpoint.moveCommand fails there ({moved.error})."
            fix = f"Correct the command; it is tried again by itself. See {case.journal(name, keepalived.WATCH_UNIT)}"
            yield Finding(Code.MOVE_FAILS, (name,), cause, fix)


def other_balancer(case: Case) -> Iterator[Finding]:
    """Someone else's, whose view of its backends cannot be had."""
    for name, facts in case.facts.hosts.items():
        for port, why in facts.web_ports.items():
            if why and case.serves(name):
                cause = f"Port {port} of {case.job.k3s.endpoint.address} does not answer it ({why})."
                fix = "See that the ingress controller's pods are ready, and your balancer has what k3mesh plan lists."
                yield Finding(Code.INGRESS_DOWN, (name,), cause, fix)


def backends(case: Case) -> Iterator[Finding]:
    no_ingress: dict[str, list[str]] = {}
    for frontend in case.job.balancers.frontends:
        states = backend_states(case, frontend)
        failing = [(name, by) for by, ups in states.items() for name in ups if not ups[name] and case.sound(name, by)]
        if frontend.thorough_check:
            yield from _missed(frontend, failing)
            continue
        # Where a node answers no balancer, the fault is not on the way to it.
        alive = {name for ups in states.values() for name, up in ups.items() if up}
        dead = sorted({name for name, _ in failing} - alive)
        yield from _missed(frontend, [pair for pair in failing if pair[0] in alive])
        # What the user runs need not run on every node.
        if frontend.name in INGRESS and (case.job.k3s.ships("traefik") or not alive):
            no_ingress |= {name: [*no_ingress.get(name, ()), str(frontend.backend_port)] for name in dead}
        elif dead and not alive:
            cause = f"No node answers on port {frontend.backend_port}, so port {frontend.port} leads nowhere."
            fix = "Run the service with that NodePort or hostPort, or correct its targetPort and pools under forward."
            yield Finding(Code.FORWARD_DOWN, tuple(dead), cause, fix)
    for name, ports in no_ingress.items():
        cause = f"No ingress controller answers on its port {' or '.join(ports)}, so it gets no such traffic."
        fix = (
            "See kubectl -n kube-system get pods -o wide for Traefik's pod there. If it is ready, remove what blocks "
            "that port or its health check inside the mesh; or delete the pod, which writes its host ports anew."
            if case.job.k3s.ships("traefik")
            else "Install your controller, or set ingress.httpPort, httpsPort and pools to where it listens."
        )
        yield Finding(Code.INGRESS_DOWN, (name,), cause, fix)


def _missed(frontend: Frontend, failing: list[tuple[str, str]]) -> Iterator[Finding]:
    for name, others in by_common_end(failing):
        balancers, nodes = (others, [name]) if (name, others[0]) in failing else ([name], others)
        cause = (
            f"HAProxy on {abridge(balancers)} takes {abridge(nodes)} for down in its frontend {frontend.name}, "
            "though it answers others."
        )
        fix = f"Remove what blocks TCP {frontend.backend_port} on the mesh link. If nothing does: {RECONCILE}"
        yield Finding(Code.BACKEND_DOWN, (name, *others), cause, fix)


def joining(case: Case, explained: bool) -> Iterator[Finding]:
    """`explained` is whether an earlier finding says why the way through the balancers fails."""
    api = backend_states(case, case.job.balancers.frontends[0])
    # Until HAProxy notices that a server is gone, some connections are lost with it.
    lagging = any(up and not case.serves(name) for ups in api.values() for name, up in ups.items())
    for name, facts in case.seen("server", "agent").items():
        if not facts.join_urls or None in facts.join_urls.values() or not case.serves(name):
            continue
        url, fault = next((url, fault) for url, fault in facts.join_urls.items() if fault)
        cut_off = not any(case.sound(name, way) for way in case.job.balancers.balancers or case.job.online("server"))
        if fault.kind == "other-cluster" and not explained:
            cause = f"Another cluster answers it at {url}."
            yield Finding(Code.JOIN_URL_FAILS, (name,), cause, "Give this cluster an endpoint.vip of its own.")
        elif not (explained or lagging or cut_off):
            cause = (
                f"It cannot fetch {url}/cacerts ({fault.detail}). "
                'A k3s that has to join there loops on "failed to get CA certs".'
            )
            fix = (
                "Open the way to that address. If the host sends from another address than the one listed for it, "
                "mark it nat: true. If a router kept the last active balancer's MAC, set endpoint.virtualMac."
            )
            yield Finding(Code.JOIN_URL_FAILS, (name,), cause, fix)
