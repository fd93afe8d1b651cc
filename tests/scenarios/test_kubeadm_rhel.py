"""examples/kubeadm with its stack `rhel`: real kubeadm on hosts with dnf and firewalld."""

import pytest

from tests.lab import kubeadm
from tests.lab.shell import CHECKOUT, write
from tests.lab.systems import RHEL_LIKE
from tests.lab.wait import until
from tests.scenarios import firewalls
from tests.scenarios.example import Example

pytestmark = [pytest.mark.lab, pytest.mark.full]

VIP = "192.0.2.100"
BALANCERS, NODES = ("lb-1", "lb-2"), ("cp-1", "cp-2", "cp-3")


def test_it_builds_fails_over_and_leaves_the_firewalls_as_they_were(site):
    example = Example(site, CHECKOUT / "examples/kubeadm", "rhel")
    hosts = example.get("balancers") | example.get("controlPlanes")
    site.lab.choose_systems(RHEL_LIKE)
    site.lab.add_hosts([(name, host["address"]) for name, host in hosts.items()])
    kubeadm.install(site.lab, NODES)
    firewalls.await_firewalld(site, *hosts)
    before = firewalls.rules(site, *hosts)
    example.set(overrides=kubeadm.SETTINGS)

    example.up()
    write(site.lab.operator.kubeconfig, example.outputs()["kubeconfig"], 0o600)
    until(lambda: site.ready_nodes() == set(NODES), 90, "three Ready nodes", 1)

    dead = site.holder(VIP, *BALANCERS)
    site.lab.kill(dead)
    assert site.holder(VIP, *BALANCERS) != dead
    site.patiently("create", "configmap", "afterwards")

    site.lab.boot(dead)
    firewalls.await_firewalld(site, dead)
    example.pulumi("destroy", "--yes", "--skip-preview")
    assert firewalls.rules(site, *hosts) == before
