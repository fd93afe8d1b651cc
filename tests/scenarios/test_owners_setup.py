"""Hosts as their owners keep them: behind ufw, known by an SSH alias and by known_hosts, with an IPv6 VIP."""

import re

import pytest

from tests.lab.wait import until
from tests.scenarios.deployment import cluster_of

pytestmark = [pytest.mark.lab, pytest.mark.full]

VIP = "2001:db8:1::100"
LAST_PARTS = {"lb-1": 11, "lb-2": 12, "server-1": 21, "agent-1": 31}
ADDRESSES = {name: [f"192.0.2.{last}", f"2001:db8:1::{last}"] for name, last in LAST_PARTS.items()}
ENABLE_UFW = (
    "apt-get update -qq && apt-get install -yqq ufw && ufw logging off && ufw allow 22/tcp && ufw --force enable"
)


def pool(role, *names):
    return {"role": role, "hosts": {name: {"address": ADDRESSES[name]} for name in names}}


def test_preflight_honours_known_hosts_and_prints_the_rules_that_ufw_lacks(site):
    lab, ssh = site.lab, site.lab.operator.home / ".ssh"
    lab.add_hosts([(name, addresses, "ops" if name == "agent-1" else "root") for name, addresses in ADDRESSES.items()])
    with (ssh / "config").open("a") as config:
        config.write("Host shed\n  HostName 192.0.2.31\n  User ops\n")
    (ssh / "known_hosts").write_text(f"192.0.2.12 {lab.host('lb-1').disk.host_keys()[-1]}\n")
    for host in ADDRESSES:
        lab.sh(host, ENABLE_UFW)
    pools = {
        "lb": pool("balancer", "lb-1", "lb-2"),
        "server": pool("server", "server-1"),
        "agent": {"role": "agent", "hosts": {"agent-1": "shed"}},
    }
    settings = {"endpoint": {"vip": f"{VIP}/64"}, "adminCidrs": "2001:db8:5::7"}
    lab.use_stack(cluster_of("owners", **pools) | settings, boot=False)
    assert "lb-2: the host key at 192.0.2.12 is not the expected one" in site.failing_up()
    (ssh / "known_hosts").write_text(f"192.0.2.12 {lab.host('lb-2').disk.host_keys()[-1]}\n")

    advice = dict(re.findall(r"- ([\w-]+): ufw would drop .*\n((?: +ufw .*\n)+)", site.failing_up()))

    assert advice.keys() == ADDRESSES.keys()
    for host, commands in advice.items():
        lab.sh(host, commands)


def test_with_those_rules_the_cluster_works_and_fails_over(site):
    site.up()
    assert site.outputs()["joinAddress"] == f"https://[{VIP}]:6443"
    site.run_web_pods("server-1", "agent-1")
    site.wait_until_pods_talk("server-1", "agent-1")
    site.lab.sh("agent-1", "ufw status | grep 'Status: active'")
    site.lab.kill(site.holder(VIP, "lb-1", "lb-2"))
    assert site.ready_nodes() == {"server-1", "agent-1"}


def test_a_frozen_haproxy_gives_up_the_address(site):
    survivor = site.holder(VIP, "lb-1", "lb-2")
    (other,) = {"lb-1", "lb-2"} - {survivor}
    site.lab.boot(other)
    site.wait_until_standing_by(other)
    site.lab.sh(survivor, "systemctl kill --signal=STOP k3mesh-haproxy")
    until(lambda: site.holder(VIP, "lb-1", "lb-2") == other, 30, "the address to move")
    assert site.ready_nodes() == {"server-1", "agent-1"}
