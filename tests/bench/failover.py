"""How long each fault interrupts the API and the ingress, for us and for the baseline."""

import random
import re
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tests.bench import baseline, probing, rig
from tests.bench.figures import NEVER
from tests.lab.shell import say
from tests.lab.wait import Timeout, until

ACTIVE, STANDBY = rig.BALANCERS
INGRESS_NODE = "agent-1"
CUT_OFF = """nft -f - <<END
table inet cut {
    chain in { type filter hook input priority 0; tcp dport 2380 drop; tcp sport 2380 drop; }
}
END"""


@contextmanager
def without_power(site, *hosts):
    for host in hosts:
        site.lab.host(host).unplug()
    for host in hosts:
        site.lab.kill(host)
    yield
    for host in hosts:
        site.lab.boot(host, wait=False)
    for host in hosts:
        site.lab.boot(host)


@contextmanager
def doing(site, host, fault, fix="true"):
    site.lab.sh(host, fault)
    yield
    site.lab.sh(host, fix)


@dataclass(frozen=True)
class Fault:
    names: dict[str, str]
    """The figure's name, by the path that is measured."""
    cause: Callable
    """From the site and a follower of etcd, a context in which the fault lasts."""
    most: float
    times_shorter: float | None = None
    longest: float = 25
    """After so many seconds an outage counts as one that never heals."""


def _both(name):
    return {path: f"{name}: {path}" for path in ("API", "ingress")}


FAULTS = {
    "balancer": Fault(_both("The active balancer loses power"), lambda site, _: without_power(site, ACTIVE), 0.5, 8),
    "haproxy-killed": Fault(
        _both("HAProxy is killed"), lambda site, _: doing(site, ACTIVE, "pkill -KILL -x haproxy"), 0.3
    ),
    "haproxy-frozen": Fault(
        _both("HAProxy is frozen"),
        lambda site, _: doing(site, ACTIVE, "pkill -STOP -x haproxy", "pkill -CONT -x haproxy"),
        most=3,
        longest=10,
    ),
    # The two paths share no backend, so one run measures both.
    "node": Fault(
        {"API": "A server loses power: API", "ingress": "An ingress node loses power: ingress"},
        lambda site, server: without_power(site, server, INGRESS_NODE),
        most=0.5,
        times_shorter=50,
        longest=90,
    ),
    # Only the processes, so that the kernel still accepts connections, as it does with WireGuard in the kernel.
    "frozen": Fault(
        {"API": "A server is frozen: API", "ingress": "Traefik is frozen: ingress"},
        lambda site, server: _frozen(site, server),
        most=3,
        longest=18,
    ),
    "cut-off": Fault(
        {"API": "A server is cut off from etcd: API"},
        lambda site, server: doing(site, server, CUT_OFF, "nft delete table inet cut"),
        most=20,
    ),
}
CHOICES = (*FAULTS, "leader")


@contextmanager
def _frozen(site, server):
    with (
        doing(site, server, "systemctl kill -s STOP k3s", "systemctl kill -s CONT k3s"),
        doing(site, INGRESS_NODE, "pkill -STOP -x traefik", "pkill -CONT -x traefik || true"),
    ):
        yield


def measure(site, figures, options):
    rig.build(site)
    baseline.install(site)
    chance = random.Random(options.seed)
    for key in options.fault or CHOICES:
        for run in range(options.runs):
            say(f"fault {key}, run {run + 1} of {options.runs}")
            # The baseline's checks are slow to notice a return, and the leader's runs do without it.
            rig.await_backends(site, [rig.OUR_SOCKET, *([baseline.SOCKET] if key in FAULTS else [])])
            rig.make_holder(site, ACTIVE, STANDBY)
            baseline.await_holder(site)
            _run(site, figures, FAULTS[key], chance) if key in FAULTS else _lose_leader(site, figures)
    rig.await_backends(site)
    baseline.remove(site)


def _run(site, figures, fault, chance):
    probed = probing.targets(rig.VIP) | baseline.targets()
    probed = {name: target for name, target in probed.items() if name.split()[-1] in fault.names}
    server = rig.follower(site)
    with probing.probing(site.lab, probed) as probes:
        outages = observe(probes, fault.cause(site, server), fault.longest, chance)
    for path, name in fault.names.items():
        target = {"most": fault.most, "times_shorter": fault.times_shorter}
        figures.record(name, "s", outages[path], outages[f"baseline {path}"], **target)
    say(f"outages: {outages}")


def observe(probes, fault, longest, chance):
    # So that the fault does not always fall on the same beat of the adverts and checks.
    time.sleep(chance.random())
    moment = time.time()
    with fault:
        struck = time.time()
        with suppress(Timeout):
            until(lambda: all(probes.quiet(name, struck) for name in probes.targets), longest, "calm", 0.5)
        return {name: probes.outage(name, moment) for name in probes.targets}


def _lose_leader(site, figures):
    leader = rig.leader(site)
    survivors = [name for name in rig.SERVERS if name != leader]
    with probing.probing(site.lab, {"API": probing.targets(rig.VIP)["API"]}, watches=12) as probes:
        listed = re.findall(r"src=\S+:(\d+) .* srv=(\S+)", rig.ask_haproxy(site, ACTIVE, "show sess"))
        served_by = {int(port): server for port, server in listed if int(port) in probes.sessions}
        doomed = [port for port, server in served_by.items() if server == leader]
        assert 0 < len(doomed) < len(served_by), f"the watches are not spread over the servers: {served_by}"
        moment = time.time()
        with without_power(site, leader):
            rig.leader(site, survivors, interval=0.05)
            election = time.time() - moment
            probes.await_quiet()
            with suppress(Timeout):
                until(lambda: all(probes.sessions[port] for port in doomed), 30, "the dead server's watches to end")
            outage, closed = probes.outage("API", moment), dict(probes.sessions)
    figures.record("The etcd leader dies: API", "s", outage)
    figures.record("The etcd leader dies: the election", "s", election)
    figures.record("The etcd leader dies: outage beyond the election", "s", max(0, outage - election), most=1)
    lost = sum(bool(closed[port]) for port in served_by if port not in doomed)
    figures.record("The etcd leader dies: watches on survivors closed", "", lost, most=0)
    ended = max(closed[port] or NEVER for port in doomed) - moment
    figures.record("The etcd leader dies: until its own watches are closed", "s", ended)
