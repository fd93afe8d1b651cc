"""Where Hetzner routes the floating IPs, and verdicts on that."""

from collections.abc import Iterator

from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.finding import Code, Finding
from k3mesh.node.floating_ip import ApiError, Reconciler
from k3mesh.phases.jobs import ClusterJob
from k3mesh.plan.hetzner.failover import HetznerFailover
from k3mesh.plan.network.failover import Assignment
from k3mesh.render import keepalived
from k3mesh.spec.problems import abridge


def ask_hetzner(job: ClusterJob) -> Assignment | None:
    failover = job.balancers.failover
    if not job.hetzner or not isinstance(failover, HetznerFailover):
        return None
    api = Reconciler(job.hetzner.endpoint, job.hetzner.token, server_id=0, floating_ips=[])
    try:
        return Assignment(routed_to={ip: api.assignee(ip) for ip in failover.floating_ips})
    except ApiError as error:
        return Assignment(error=str(error))


def verdicts(case: Case) -> Iterator[Finding]:
    failover, ours = case.job.balancers.failover, case.facts.hetzner
    if ours is None or not isinstance(failover, HetznerFailover):
        return
    token = "Make a read-write token, set it with pulumi config set --secret hcloud:token, and run pulumi up."
    if ours.error and ours.error_code != "no answer":
        cause = f"Hetzner's API refuses to show the floating IP ({ours.error}), so a failover would fail too."
        fixes = {"unauthorized": token, "not_found": "The floating IP was deleted. Run pulumi up --refresh."}
        wait = "See status.hetzner.com, and whether something else uses up the project's 3,600 requests an hour."
        yield Finding(Code.HETZNER_API, (), cause, fixes.get(ours.error_code, wait))
        return
    if len(case.active_balancers) != 1 or not case.serves(active := case.active_balancers[0]):
        return
    theirs = case.facts.hosts[active].balancer.assignment or Assignment()
    logs = case.journal(active, keepalived.WATCH_UNIT)
    fix = token if theirs.error_code in ("token_readonly", "unauthorized") else f"See {logs}"
    astray = [f"{failover.floating_ips[ip]} to {to or 'nobody'}" for ip, to in case.routed_to.items() if to != active]
    # An active balancer with no backend leaves the address where it is.
    if astray and case.survey.ready:
        cause = f"{active} is the active balancer, but Hetzner routes {abridge(astray)}."
        if theirs.error:
            yield Finding(Code.HETZNER_DISAGREES, (active,), f"{cause} Its last try ended in: {theirs.error}.", fix)
        else:
            yield Finding(Code.HETZNER_DISAGREES, (active,), cause, f"It takes it back within 30 s. If not: {logs}")
    elif theirs.error:
        yield Finding(Code.HETZNER_API, (active,), f"Its calls to Hetzner's API fail ({theirs.error}).", fix)
