"""From ufw's and firewalld's own listings to the commands that their owner has to run."""

import pytest

from k3mesh.lifecycle.hosts.firewall_advice import missing_rules
from k3mesh.node.host import firewalld, ufw
from k3mesh.plan import plan_settings
from tests.unit.layouts import SEGMENT

MESH = plan_settings(SEGMENT | {"ingress": False, "forward": {"web": 80}}).mesh
PEER = "2001:db8:1:2:3:4:5:6"
# Each command, and the line that ufw stores for it.
UFW = {
    "ufw allow 51820/udp": "allow udp 51820 0.0.0.0/0 any 0.0.0.0/0 in",
    "ufw allow 80/tcp": "allow tcp 80 0.0.0.0/0 any 0.0.0.0/0 in",
    "ufw allow 6443/tcp": "allow tcp 6443 0.0.0.0/0 any 0.0.0.0/0 in comment=617069",
    f"ufw allow from {PEER}": f"allow any any ::/0 any {PEER} in",
    "ufw allow in on k3mesh": "allow any any 0.0.0.0/0 any 0.0.0.0/0 in_k3mesh",
    "ufw route allow in on k3mesh": "route:allow any any 0.0.0.0/0 any 0.0.0.0/0 in_k3mesh",
}


def ufw_advice(*lines, role="balancer", policy="DROP"):
    defaults = f'DEFAULT_INPUT_POLICY="{policy}"\nDEFAULT_FORWARD_POLICY="DROP"\n'
    allows = ufw.allows(defaults, "".join(f"### tuple ### {line}\n-A ufw-user-input -j ACCEPT\n\n" for line in lines))
    return missing_rules({"kind": "ufw", "allows": allows}, MESH, MESH.profiles[role], [PEER] * (role == "balancer"))


def zone(heading, target="default", **fields):
    fields = {"target": target, "interfaces": "", "sources": "", "ports": "", "protocols": ""} | fields
    return heading + "".join(f"\n  {key}: {value}" for key, value in fields.items()) + "\n  rich rules: \n\n"


def firewalld_advice(*zones):
    firewall = {"kind": "firewalld", "allows": firewalld.allows("".join(zones), "public")}
    return missing_rules(firewall, MESH, MESH.profiles["balancer"], [PEER])


@pytest.mark.parametrize("missing", UFW)
def test_ufw_is_asked_for_just_the_missing_rule(missing):
    assert ufw_advice(*(line for command, line in UFW.items() if command != missing)) == [missing]


@pytest.mark.parametrize(
    "line",
    [
        "allow tcp 22 0.0.0.0/0 any 0.0.0.0/0 OpenSSH - in",
        "allow tcp 51820 0.0.0.0/0 any 0.0.0.0/0 in",
        "allow tcp 6443 0.0.0.0/0 any 192.0.2.0/24 in",
        f"allow udp 51820 0.0.0.0/0 any 0.0.0.0/0 in comment={b'k3mesh'.hex()}",
        "deny udp 51820 0.0.0.0/0 any 0.0.0.0/0 in",
        "allow any any 0.0.0.0/0 any 0.0.0.0/0 out",
        "allow udp any 0.0.0.0/0 53 0.0.0.0/0 in",
        "route:allow any any 172.17.0.0/16 any 0.0.0.0/0 in",
        "route:allow any any 0.0.0.0/0 any 0.0.0.0/0 in_k3mesh!out_eth1",
    ],
)
def test_a_ufw_rule_for_other_traffic_does_not_count(line):
    assert ufw_advice(line) == list(UFW)


def test_wider_ufw_rules_count():
    wider = ["allow udp 53,51000:52000 0.0.0.0/0 any 0.0.0.0/0 in", "allow_log any any ::/0 any 2001:db8::/32 in"]
    assert ufw_advice(*wider) == [
        "ufw allow 80/tcp",
        "ufw allow 6443/tcp",
        "ufw allow in on k3mesh",
        "ufw route allow in on k3mesh",
    ]
    assert ufw_advice(role="agent", policy="ACCEPT") == [
        "ufw route allow in on k3mesh",
        "ufw route allow from 10.42.0.0/16",
        "ufw route allow from 10.43.0.0/16",
    ]


def test_firewalld_rules_in_an_unused_zone_do_not_count():
    unused = zone("public-old", ports="51820/udp 6443/tcp", protocols="vrrp")
    assert firewalld_advice(zone("public (active)", interfaces="eth0"), unused, zone("trusted", "ACCEPT")) == [
        "firewall-cmd --permanent --add-port=51820/udp",
        "firewall-cmd --permanent --add-port=80/tcp",
        "firewall-cmd --permanent --add-port=6443/tcp",
        "firewall-cmd --permanent --add-protocol=vrrp",
        "firewall-cmd --permanent --zone=trusted --add-interface=k3mesh",
        "firewall-cmd --reload",
    ]


@pytest.mark.parametrize(
    ("heading", "target"), [("public", "default"), ("public (default, active)", "ACCEPT"), ("work (active)", "DROP")]
)
def test_following_the_firewalld_advice_ends_it(heading, target):
    trusted = zone("trusted (active)", "ACCEPT", interfaces="k3mesh", sources="ipset:office 00:11:22:33:44:55")
    assert (
        firewalld_advice(zone(heading, target, ports="51820/udp 80/tcp 6000-7000/tcp", protocols="vrrp"), trusted) == []
    )
