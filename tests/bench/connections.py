"""Many short connections through one balancer: none may be lost, and its connection-tracking table must not fill.

The backend is as cheap as can be. Traefik and Kubernetes, on the same cores, would set the limit themselves.
"""

import json
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.bench import rig, stability
from tests.lab.shell import CHECKOUT, say
from tests.scenarios.example import Example

RATE, SECONDS = 2000, 180
# What a host with 2 GB has. The lab's own table is larger, so the entries are counted.
SMALL_TABLE = 65536
HOSTS = {"lb-1": "192.0.2.11", "lb-2": "192.0.2.12", "web-1": "192.0.2.21"}
BACKEND = """\
global
    nbthread 1
frontend web
    mode http
    timeout client 30s
    bind *:8080
    http-request return status 200
"""


def measure(site, figures, options):
    _build(site)
    rig.await_backends(site)
    rig.make_holder(site, *rig.BALANCERS)
    say(f"{RATE} new connections a second, for {SECONDS} s")
    before, ticks, client = stability.counts(site), _ticks(), CHECKOUT / "tests/bench/connector.py"
    run = site.lab.run("sh", "-c", f"ulimit -n $(ulimit -Hn); exec python3 {client} {rig.VIP} {RATE} {SECONDS}")
    outcomes = json.loads(run.stdout)
    busiest = ", ".join(f"{name} {count / SECONDS:.0f}%" for name, count in (_ticks() - ticks).most_common(4))
    say(f"{outcomes}; share of a core: {busiest}")
    tracked = int(site.out(rig.BALANCERS[0], "cat /proc/sys/net/netfilter/nf_conntrack_count"))
    prefix, after = f"{RATE} connections a second", stability.counts(site)
    figures.record(f"{prefix}: failed", "", RATE * SECONDS - outcomes.get("answered", 0), most=0)
    figures.record(f"{prefix}: tracked at the end", "", tracked, most=SMALL_TABLE)
    for what in ("changes of VRRP state", "backends dropped"):
        figures.record(f"{prefix}: {what}", "", after[what] - before[what], most=0)


def _build(site):
    site.lab.add_hosts([host for host in HOSTS.items() if host[0] not in site.lab.host_names()])
    port = {"port": 80, "backends": ["web-1"], "targetPort": 8080, "httpCheck": "/", "allowCidrs": ["0.0.0.0/0"]}
    program = Example(site, CHECKOUT / "tests/bench/programs/mesh")
    endpoint = {"vip": rig.VIP}
    program.set(settings={"hosts": HOSTS, "balancers": [*rig.BALANCERS], "endpoint": endpoint, "ports": {"web": port}})
    program.up()
    site.lab.sh("web-1", "apt-get update && apt-get install -y haproxy")
    site.lab.sh("web-1", "cat > /etc/haproxy/haproxy.cfg && systemctl restart haproxy", input=BACKEND)


def _ticks():
    """Processor time so far, in hundredths of a second, by program."""
    ticks = Counter()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            name, _, fields = stat.read_text().partition("(")[2].rpartition(")")
            ticks[name] += sum(map(int, fields.split()[11:13]))
    return ticks
