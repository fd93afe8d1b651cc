"""Speed must not cost stability: under load or on a bad network, nothing may fail over and nobody be dropped."""

import os
import time
from contextlib import contextmanager

from tests.bench import probing, rig
from tests.lab.shell import say

BACKENDS = (*rig.SERVERS, "agent-1", "agent-2")
LOOPS_A_HOST = 2


@contextmanager
def saturated(site):
    """Inside the hosts too, where the loops compete with keepalived, HAProxy and the API servers themselves."""
    loops = "for _ in $(seq {}); do while :; do :; done & done; wait"
    hosts = (*rig.BALANCERS, *BACKENDS)
    site.lab.spawn("load", "sh", "-c", loops.format(4 * os.cpu_count()))
    for host in hosts:
        site.lab.sh(host, f"systemd-run --unit=load sh -c '{loops.format(LOOPS_A_HOST)}'")
    yield
    site.lab.stop("load")
    for host in hosts:
        site.lab.sh(host, "systemctl stop load")


@contextmanager
def far_and_lossy(site):
    """In each direction of each backend's link. The layout still says that they are near, so the timers are short."""
    for host in BACKENDS:
        site.lab.faults.delay(host, 40, jitter=10, loss=1)
    yield
    for host in BACKENDS:
        site.lab.faults.delay(host, None)


CONDITIONS = {"Cores saturated": saturated, "40 ± 10 ms and 1% loss": far_and_lossy}


def counts(site):
    rows = [row for name in rig.BALANCERS for row in rig.backend_rows(site, name)]
    changes = "journalctl -b -u k3mesh-keepalived -o cat | grep -c Entering"

    def downs(*kinds):
        return sum(int(row["chkdown"] or 0) for row in rows if row["# pxname"].endswith(kinds) and not row["tracked"])

    return {
        "changes of VRRP state": sum(int(site.out(name, changes)) for name in rig.BALANCERS),
        "backends dropped": downs("_ready"),
        "backends deprioritised for a moment": downs("_prompt", "_pulse", "_thorough"),
    }


def measure(site, figures, options):
    rig.build(site)
    for condition, imposed in CONDITIONS.items():
        say(f"{condition}, for {options.minutes:g} minutes")
        rig.await_backends(site)
        rig.make_holder(site, *rig.BALANCERS)
        with probing.probing(site.lab, probing.targets(rig.VIP, slower=4), patience=10) as probes, imposed(site):
            before, moment = counts(site), time.time()
            time.sleep(60 * options.minutes)
            seen = {what: count - before[what] for what, count in counts(site).items()}
            seen["failed requests"] = sum(len(probes.failures(name, moment)) for name in probes.targets)
            sent = sum(len(probes.since(name, moment)) for name in probes.targets)
        prefix = f"{condition}, {options.minutes:g} min"
        for what, count in seen.items():
            figures.record(f"{prefix}: {what}", "", count, most=None if "deprioritised" in what else 0)
        figures.record(f"{prefix}: requests sent", "", sent)
