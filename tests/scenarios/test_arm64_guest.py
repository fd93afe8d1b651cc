"""An arm64 balancer in front of a server of this machine's kind. The lab has no Kubernetes for a foreign processor."""

import pytest

from tests.lab.wait import until
from tests.scenarios import web
from tests.scenarios.deployment import cluster_of, hosts

pytestmark = [pytest.mark.lab, pytest.mark.guests]

VIP = "192.0.2.100"


def test_an_arm64_balancer_carries_the_api_and_an_app(site):
    cluster = cluster_of("arm", lb=hosts("balancer", ("lb-1", 11)), server=hosts("server", ("server-1", 21)))
    site.lab.use_stack(cluster, systems={"lb-1": "debian-13-arm64-guest"})
    site.up()
    assert site.out("lb-1", "uname -m") == "aarch64"
    assert " k3mesh: " in site.out("lb-1", "ip link show type wireguard")
    assert site.ready_nodes() == {"server-1"}
    web.run_mirror(site, "server-1")
    web.wait_until_it_answers(site, VIP, web.MIRROR)
    until(lambda: site.lab.run("k3mesh", "doctor", "--timeout=60"), 300, "doctor to find nothing", 2)
