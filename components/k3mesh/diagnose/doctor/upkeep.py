"""Verdicts on what goes wrong with time alone: certificates and snapshots."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, timezone

from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.facts import HostFacts
from k3mesh.diagnose.doctor.finding import RECONCILE, Code, Finding
from k3mesh.lifecycle.k3s.observed import WARN_WITHIN, expiry
from k3mesh.render.k3s import UNITS
from k3mesh.spec.schedule import last_due

_TIME_TO_SAVE = timedelta(minutes=15)


def first_expiry(facts: HostFacts) -> datetime | None:
    return min(filter(None, map(_end, facts.certificates)), default=None)


def _end(certificate: str) -> datetime | None:
    try:
        return expiry(certificate)
    except ValueError:
        return None


def newest_snapshot(facts: HostFacts) -> datetime | None:
    return datetime.fromtimestamp(max(facts.snapshots), UTC) if facts.snapshots else None


def certificates(case: Case) -> Iterator[Finding]:
    def ending(end: datetime | None) -> str | None:
        if end is None or end - case.facts.now > WARN_WITHIN:
            return None
        return f"{'expires' if end > case.facts.now else 'expired'} on {end:%Y-%m-%d}"

    renew = f"{RECONCILE} That restarts k3s, which renews it. Then run k3mesh kubeconfig."
    nodes_due = False
    for name, facts in case.seen("server", "agent").items():
        if when := ending(first_expiry(facts)):
            nodes_due = True
            yield Finding(Code.CERTIFICATE_EXPIRING, (name,), f"One of its k3s certificates {when}.", renew)
        if not all(map(_end, facts.certificates)):
            fix = "Restart k3s there, which writes it anew."
            yield Finding(Code.CERTIFICATE_EXPIRING, (name,), "One of its k3s certificates is damaged.", fix)
        if facts.authority and (when := ending(_end(facts.authority))):
            fix = "Nothing renews a CA by itself: see k3s certificate rotate-ca."
            yield Finding(Code.CERTIFICATE_EXPIRING, (name,), f"The cluster's CA {when}.", fix)
    if not nodes_due and (when := ending(case.history.kubeconfig_expires)):
        cause = f"The certificate in the stack's kubeconfig {when}."
        yield Finding(Code.KUBECONFIG_EXPIRING, (), cause, f"{RECONCILE} Then run k3mesh kubeconfig.")


def snapshots(case: Case) -> Iterator[Finding]:
    """A snapshot on any server holds the whole cluster, so the newest counts."""
    servers = {name: facts for name, facts in case.seen("server").items() if facts.snapshots is not None}
    if not servers or not case.survey.ready:
        return
    name = case.survey.ready[0]
    flags = case.job.k3s.nodes[name].flags
    if flags.get("etcd-disable-snapshots"):
        return
    schedule = str(flags["etcd-snapshot-schedule-cron"])
    zone = timezone(timedelta(seconds=case.facts.hosts[name].utc_offset))
    due = last_due(schedule, (case.facts.now - _TIME_TO_SAVE).astimezone(zone))
    newest = max(filter(None, map(newest_snapshot, servers.values())), default=None)
    if due is None:
        cause = f'k3s cannot follow the schedule "{schedule}", so it takes no snapshots.'
        yield Finding(Code.SNAPSHOT_OLD, tuple(servers), cause, 'Correct backups.schedule, like "0 */6 * * *".')
    elif (since := newest or case.history.bootstrapped) and since < due:
        there = f"The newest snapshot is from {newest:%Y-%m-%d %H:%M} UTC" if newest else "There is no snapshot"
        cause = f'{there}, though by the schedule "{schedule}" one was due at {due.astimezone(UTC):%Y-%m-%d %H:%M} UTC.'
        fix = (
            "Take one now with k3mesh snapshot save. Then check the disk's free space, and look for the word "
            f"snapshot in {case.journal(name, UNITS['server'])}"
        )
        yield Finding(Code.SNAPSHOT_OLD, tuple(servers), cause, fix)
    elif cause_there := _bucket_fault(case, due):
        fix = f"Run k3mesh snapshot save, which says why an upload fails, and see {case.journal(name, UNITS['server'])}"
        yield Finding(Code.BUCKET_STALE, (), cause_there, fix)


def _bucket_fault(case: Case, due: datetime) -> str | None:
    if not (uploads := case.facts.bucket) or uploads.error:
        return uploads.error if uploads and uploads.refused else None
    # pulumi up has uploaded one, so an empty bucket is never merely new.
    if not uploads.newest:
        return "The bucket has no snapshot of this cluster."
    if uploads.newest < due:
        return (
            f"The newest snapshot in the bucket is from {uploads.newest:%Y-%m-%d %H:%M} UTC, though one was due since."
        )
    return None
