"""Cleaning a host takes k3s's packet rules, and leaves the owner's and Podman's."""

import pytest

from k3mesh.node.k3s.pod_rules import without_k3s
from tests.unit.layouts import NODE_PROGRAM

OURS, PODMANS = "CNI-DN-" + "a" * 21, "CNI-DN-" + "b" * 21
RULES = f"""
table ip nat {{
    chain {OURS} {{ ip saddr 10.42.0.0/24 tcp dport 80 counter; }}
    chain CNI-HOSTPORT-DNAT {{ jump {OURS}; }}
    chain DOCKER {{ tcp dport 81 dnat to 172.17.0.2; }}
    chain KUBE-SERVICES {{ counter; }}
    chain KUBE-ADMINS {{ counter; }}
    chain PREROUTING {{ type nat hook prerouting priority -100; jump CNI-HOSTPORT-DNAT; jump DOCKER; }}
}}
"""
PODMAN = f"""
table ip nat {{
    chain {PODMANS} {{ ip saddr 10.88.0.0/16 tcp dport 82 counter; }}
    chain CNI-HOSTPORT-DNAT {{ jump {PODMANS}; }}
}}
table ip filter {{ chain CNI-FORWARD {{ counter; }}; }}
"""
CLEAN = """nft -f /rules && python3 -c 'from node.k3s.pod_rules import *; remove("10.42.0.0/16")' && nft list ruleset"""


@pytest.mark.daemons
@pytest.mark.parametrize("theirs", ["", PODMAN], ids=["alone", "beside Podman"])
def test_a_host_without_iptables_loses_only_the_rules_of_k3s(daemon_check, theirs):
    left = daemon_check(["sh", "-c", CLEAN], NODE_PROGRAM | {"/rules": RULES + theirs})
    assert left.returncode == 0, left.stderr
    assert [name for name in (OURS, "KUBE-SERVICES") if name in left.stdout] == []
    assert all(words in left.stdout for words in ("jump DOCKER", "chain KUBE-ADMINS"))
    of_podman = (f"jump {PODMANS}", "jump CNI-HOSTPORT-DNAT", "CNI-FORWARD")
    assert [words in left.stdout for words in of_podman] == [bool(theirs)] * 3


def test_with_iptables_too():
    kept = f"""*nat
:PREROUTING ACCEPT [0:0]
:CNI-HOSTPORT-DNAT - [0:0]
:{PODMANS} - [0:0]
-A PREROUTING -j CNI-HOSTPORT-DNAT
-A PREROUTING -m comment --comment "before -j KUBE-SERVICES, FLANNEL" -j ACCEPT
-A CNI-HOSTPORT-DNAT -j {PODMANS}
-A {PODMANS} -j DNAT --to-destination 10.88.0.2:80
"""
    gone = f""":{OURS} - [0:0]
:KUBE-SVC-NPX46M4PTMTKRN6Y - [0:0]
-A PREROUTING -m comment --comment "flanneld masq" -j MASQUERADE
-A PREROUTING -j KUBE-SVC-NPX46M4PTMTKRN6Y
-A CNI-HOSTPORT-DNAT -j {OURS}
-A {OURS} -j DNAT --to-destination 10.42.0.5:80
"""
    assert without_k3s(kept + gone, "10.42.0.0/16") == kept
