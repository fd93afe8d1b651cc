"""Cleaning a host takes k3s's packet rules, and leaves the owner's."""

import pytest

from k3mesh.phases.session import node_sources

RULES = """
table ip nat {
    chain CNI-DN-1 { tcp dport 80 dnat to 10.42.0.5; }
    chain CNI-HOSTPORT-DNAT { jump CNI-DN-1; }
    chain DOCKER { tcp dport 81 dnat to 172.17.0.2; }
    chain PREROUTING { type nat hook prerouting priority -100; jump CNI-HOSTPORT-DNAT; jump DOCKER; }
}
table inet owner { chain KUBE-ADMINS { tcp dport 22 accept; }; }
"""
CLEAN = "nft -f /rules && python3 -c 'from node import pod_rules; pod_rules.remove()' && nft list ruleset"


@pytest.mark.daemons
def test_a_host_without_iptables_loses_only_the_rules_of_k3s(daemon_check):
    files = {f"/node/{name}.py": source for name, source in node_sources().items()} | {"/rules": RULES}
    left = daemon_check(["sh", "-c", CLEAN], files)
    assert left.returncode == 0, left.stderr
    assert "CNI-" not in left.stdout
    assert "jump DOCKER" in left.stdout
    assert "chain KUBE-ADMINS" in left.stdout
