"""The loss of the active balancer at Hetzner's double, whose API takes a set time to move the address."""

import random

from tests.bench import failover, probing, rig
from tests.lab.hetzner import service
from tests.lab.shell import say
from tests.lab.wait import until

ASSIGNMENT_SECONDS = 1


def measure(site, figures, options):
    rig.build(site, "hetzner", app_node="web-2")
    hetzner, address, chance = service.control(site.lab), site.outputs()["floatingIp"], random.Random(options.seed)
    hetzner.set_assignment_delay(ASSIGNMENT_SECONDS)

    def settled_holder():
        holder = hetzner.holder(address).removeprefix(f"{site.lab.cluster['name']}-")
        states = {name: rig.keepalived_state(site, name) for name in rig.BALANCERS}
        return all(("MASTER" if name == holder else "BACKUP") in state for name, state in states.items()) and holder

    for run in range(options.runs):
        say(f"failover at Hetzner, run {run + 1} of {options.runs}")
        rig.await_backends(site)
        holder = until(settled_holder, 60, "a holder and a standby")
        with probing.probing(site.lab, probing.targets(address)) as probes:
            outages = failover.observe(probes, failover.without_power(site, holder), 60, chance)
        for path, outage in outages.items():
            name = f"The same at Hetzner, whose API takes {ASSIGNMENT_SECONDS} s: {path}"
            figures.record(name, "s", outage, most=1 + ASSIGNMENT_SECONDS)
