"""Planned work on seven hosts: how long it takes, and whether a request fails meanwhile."""

import re
import time
from contextlib import contextmanager

from tests.bench import probing, rig
from tests.bench.timeline import Timeline
from tests.lab.shell import CHECKOUT, say
from tests.scenarios.deployment import pod
from tests.scenarios.example import Example

ONE_AGENT = ("agent", "one agent", {"agent-3": "192.0.2.33"})
TWO_SERVERS = ("server", "two servers", {"server-4": "192.0.2.24", "server-5": "192.0.2.25"})
COUNT_SSH = """nft -f - <<END
table inet ssh
delete table inet ssh
table inet ssh { chain passing { type filter hook forward priority 0; tcp dport { 22, 2222 } counter; }; }
END"""


def unchanged(site, figures, options):
    """Over a program that has only one resource of each plugin, which is the least that Pulumi takes."""
    rig.build(site)
    plugins = Example(site, CHECKOUT / "tests/bench/programs/plugins")
    plugins.up()
    for run in range(options.runs):
        floor = Timeline.of_up(site, **plugins.options).seconds
        site.lab.router_sh(COUNT_SSH)
        ours = Timeline.of_up(site).seconds
        packets = re.search(r"packets (\d+)", site.lab.router_sh("nft list table inet ssh").stdout)[1]
        figures.record("No changes", "s", ours, floor)
        figures.record("No changes, over a program with only the plugins", "x", ours / floor, most=1.2)
        figures.record("No changes: SSH packets", "", int(packets), most=0)
        with site.edit() as cluster:
            cluster["pools"]["agent"]["hosts"]["agent-1"]["labels"] = {"run": f"number-{run}"}
        labelled = Timeline.of_up(site)
        figures.record("One label", "s", labelled.seconds)
        figures.record("One label, over no changes", "x", labelled.seconds / ours, most=2)
        labelled.record(figures, "One label")


@contextmanager
def _planned(site, figures, name, touches_api=True):
    """Sparse and patient probes: the work itself keeps both cores busy."""
    say(name)
    probed = probing.targets(rig.VIP, slower=4)
    probed["API"]["interval"] = 0.2 if touches_api else 1
    with probing.probing(site.lab, probed, patience=10) as probes:
        moment = time.time()
        yield
        probes.await_quiet()
    failures = [failure for path in probes.targets for failure in probes.failures(path, moment)]
    for failure in failures[:10]:
        say(f"failed: {failure}")
    figures.record(f"{name}: failed requests", "", len(failures), most=0)
    figures.record(f"{name}: slowest answer", "s", max(probes.slowest(path, moment) for path in probes.targets))


def reloads(site, figures, options):
    rig.build(site)
    for _ in range(options.runs):
        with _planned(site, figures, "HAProxy and keepalived reload"):
            for balancer in rig.BALANCERS:
                site.lab.sh(balancer, "systemctl reload k3mesh-haproxy k3mesh-keepalived")


def _come_and_go(site, pool, what, addresses):
    """Makes each edit, and yields its name."""
    with site.edit() as cluster:
        cluster["pools"][pool]["hosts"] |= {name: {"address": address} for name, address in addresses.items()}
    yield f"Add {what}"
    with site.edit() as cluster:
        for name in addresses:
            del cluster["pools"][pool]["hosts"][name]
    yield f"Remove {what}"
    for name in addresses:
        site.lab.remove_host(name)


def agents(site, figures, options):
    rig.build(site)
    for _ in range(options.runs):
        for name in _come_and_go(site, *ONE_AGENT):
            with _planned(site, figures, name, touches_api=False):
                site.up()


def servers(site, figures, options):
    rig.build(site)
    for _ in range(options.runs):
        for name in _come_and_go(site, *TWO_SERVERS):
            with _planned(site, figures, name):
                site.up()


def upgrades(site, figures, options):
    """The app gets a second pod, since a restarted kubelet takes its own out of service for a moment."""
    rig.build(site)
    site.apply(pod("bench-2", {"app": "bench"}, nodeName="agent-1"))
    site.patiently("wait", "--for=condition=Ready", "pod/bench-2")
    for _ in range(options.runs):
        site.set(version=re.sub(r"\d+(?=\+)", lambda patch: str(int(patch[0]) + 1), site.lab.cluster["version"]))
        with _planned(site, figures, "Rolling upgrade"):
            seconds = Timeline.of_up(site).seconds
        figures.record("Rolling upgrade", "s", seconds)
    site.kubectl("delete", "pod/bench-2")
