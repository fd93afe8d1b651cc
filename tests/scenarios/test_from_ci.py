"""An operator who cannot reach the office behind NAT, and an agent there that is down."""

import pytest

from tests.scenarios.deployment import cluster_of, hosts

pytestmark = [pytest.mark.lab, pytest.mark.full]

OFFICE = {f"nuc-{number}": {"address": f"192.168.1.2{number}", "user": "ops"} for number in (1, 2)}
OFFICE["nuc-2"]["port"] = 2222
NO_VPN = """
nft add table inet ci
nft add chain inet ci in '{ type filter hook input priority -10; }'
nft add rule inet ci in iifname != k3mesh tcp dport '{ 22, 2222 }' reject with tcp reset
"""


def label(site, value):
    with site.edit() as cluster:
        cluster["pools"]["server"]["labels"] = {"edit": value}


def test_the_office_joins_while_it_can_be_reached(site):
    office = {"role": "agent", "nat": True, "site": "office", "allowOffline": True, "hosts": OFFICE}
    cluster = cluster_of("ci", server=hosts("server", ("server-1", 21)), office=office)
    site.lab.use_stack(cluster | {"endpoint": {}, "ingress": {"pools": ["server"]}})
    site.up()


def test_an_edit_reaches_it_through_the_mesh(site):
    for name, host in OFFICE.items():
        site.lab.sh(name, NO_VPN)
        assert not site.is_open(None, host["address"], host.get("port", 22))
    with site.writing():
        site.set(setup={"files": {"/etc/motd": {"content": "from CI"}}}, network={"port": 51821})
        assert "Down, so" not in site.up()
    assert site.lab.run("k3mesh", "ssh", "nuc-2", "cat /etc/motd").stdout == "from CI"
    assert site.out("nuc-1", "wg show k3mesh listen-port") == "51821"
    site.wait_until_healthy()


def test_a_dead_agent_fails_no_run_and_catches_up_later(site):
    site.lab.host("nuc-1").kill()
    with site.writing():
        label(site, "one")
        site.set(k3s={"kubelet-arg": ["max-pods=77"]})
        assert "Down, so cordoned and left as they are: nuc-1" in site.up()
    assert site.get("node", "nuc-1")["spec"]["unschedulable"]
    assert site.get("node", "nuc-2")["status"]["capacity"]["pods"] == "77"
    site.lab.boot("nuc-1")
    label(site, "two")
    assert "Down, so" not in site.up()
    assert not (node := site.get("node", "nuc-1"))["spec"].get("unschedulable")
    assert node["status"]["capacity"]["pods"] == "77"


def test_destroy_cleans_it_through_the_mesh(site):
    site.destroy()
    for name in OFFICE:
        site.lab.sh(name, "! test -e /usr/local/bin/k3s && ! test -e /var/lib/k3mesh")
