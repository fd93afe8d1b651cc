"""Many short connections through one balancer: none may be lost, and its connection-tracking table must not fill."""

import json

from tests.bench import rig, stability
from tests.lab.shell import CHECKOUT, say

RATE, SECONDS = 2000, 180
# What a host with 2 GB has. The lab's own table is larger, so the entries are counted.
SMALL_TABLE = 65536


def measure(site, figures, options):
    rig.build(site)
    rig.await_backends(site)
    rig.make_holder(site, *rig.BALANCERS)
    say(f"{RATE} new connections a second, for {SECONDS} s")
    before, client = stability.counts(site), CHECKOUT / "tests/bench/connector.py"
    run = site.lab.run("sh", "-c", f"ulimit -n $(ulimit -Hn); exec python3 {client} {rig.VIP} {RATE} {SECONDS}")
    outcomes = json.loads(run.stdout)
    say(str(outcomes))
    tracked = int(site.out(rig.BALANCERS[0], "cat /proc/sys/net/netfilter/nf_conntrack_count"))
    prefix, after = f"{RATE} connections a second", stability.counts(site)
    figures.record(f"{prefix}: failed", "", RATE * SECONDS - outcomes.get("answered", 0), most=0)
    figures.record(f"{prefix}: tracked at the end", "", tracked, most=SMALL_TABLE)
    for what in ("changes of VRRP state", "backends dropped"):
        figures.record(f"{prefix}: {what}", "", after[what] - before[what], most=0)
