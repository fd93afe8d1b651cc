"""The stack `three` loses the server that holds the address: a balancer, a server and an ingress node at once."""

import random

from tests.bench import failover, probing, rig
from tests.lab.shell import say
from tests.lab.wait import until

NODES = ("node-1", "node-2", "node-3")
# The app's pod must outlive every run.
APP_NODE = "node-3"


def measure(site, figures, options):
    rig.build(site, "three", APP_NODE)
    chance = random.Random(options.seed)
    for run in range(options.runs):
        say(f"three, run {run + 1} of {options.runs}")
        rig.await_backends(site, balancers=NODES)
        victim = _hand_the_address_to_a_follower(site)
        with probing.probing(site.lab, probing.targets(rig.VIP)) as probes:
            outages = failover.observe(probes, failover.without_power(site, victim), 25, chance)
        for path, outage in outages.items():
            figures.record(f"The active one of three servers loses power: {path}", "s", outage, most=0.5)
        say(f"outages: {outages}")


def _hand_the_address_to_a_follower(site):
    leader = rig.leader(site, NODES)
    victim = next(name for name in NODES if name not in (leader, APP_NODE))
    others = [name for name in NODES if name != victim]
    until(lambda: any(state in rig.keepalived_state(site, victim) for state in ("BACKUP", "MASTER")), 60, victim)
    for action in ("stop", "start"):
        for name in others:
            site.lab.sh(name, f"systemctl {action} k3mesh-keepalived")
        assert site.holder(rig.VIP, *NODES) == victim
    for name in others:
        site.wait_until_standing_by(name)
    return victim
