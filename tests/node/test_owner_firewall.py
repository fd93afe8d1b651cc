"""openFirewall, with real firewalld and ufw."""

import pytest

from k3mesh.lifecycle.hosts.firewall_advice import missing_rules, needed_traffic
from k3mesh.node.host import owner_firewall, ufw
from k3mesh.node.system import HostError
from k3mesh.plan import plan_settings
from tests.lab.systems import RHEL_LIKE
from tests.lab.toolchain import debian
from tests.node.chroot import chroot
from tests.unit.layouts import THREE

pytestmark = [pytest.mark.daemons, pytest.mark.full]

MESH = plan_settings(THREE).mesh
PROFILE, PEERS = MESH.profile_of(MESH.members["server-1"]), ["192.0.2.12", "2001:db8::12"]
NEEDS = list(needed_traffic(MESH, PROFILE, PEERS))
START_FIREWALLD = """
mkdir -p /run/dbus && dbus-uuidgen --ensure && dbus-daemon --system
firewalld --nofork --nopid &
timeout 90 sh -c 'until firewall-cmd --state; do sleep 0.2; done'
"""
ZONES = "firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones"


@pytest.fixture
def firewalld(tmp_path):
    system = debian.system(RHEL_LIKE)
    with chroot(tmp_path, system / "root", system / "repo") as host:
        host.sh(START_FIREWALLD)
        yield host


@pytest.fixture
def with_ufw(tmp_path):
    """It only keeps its lists: switched on, it would set sysctls."""
    with chroot(tmp_path, debian.system() / "root", debian.system() / "repo") as host:
        host.sh("apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -yqq ufw")
        yield host


def converge(host, needs=NEEDS, may_open=True):
    return host.call(owner_firewall.converge, needs=needs, addresses=["192.0.2.11"], may_open=may_open)


def zones_with(host, port):
    script = (
        "for zone in public work internal drop; do firewall-cmd --zone=$zone --list-rich-rules | sed s/^/$zone:/; done"
    )
    return sorted(line.partition(":")[0] for line in host.sh(script).splitlines() if f'"{port}"' in line)


def test_firewalld_is_opened_where_peers_arrive_and_left_as_it_was(firewalld):
    firewalld.sh("""
        firewall-cmd --permanent --zone=work --add-interface=eth0
        firewall-cmd --permanent --zone=work --add-port=6000-7000/tcp
        firewall-cmd --permanent --zone=internal --add-source=192.0.2.12
        firewall-cmd --permanent --zone=drop --add-source=198.51.100.66
        firewall-cmd --permanent --zone=trusted --add-source=10.42.0.0/16
        firewall-cmd --reload
        firewall-cmd --add-port=8080/tcp
    """)
    before = firewalld.sh(ZONES)
    assert not converge(firewalld, may_open=False)
    assert firewalld.sh(ZONES) == before
    assert (converge(firewalld), converge(firewalld)) == (True, False)
    assert zones_with(firewalld, 51820) == ["internal", "work"]

    assert converge(firewalld, [need for need in NEEDS if need.get("port") != 51820])
    assert zones_with(firewalld, 51820) == []
    firewalld.sh("firewall-cmd --zone=trusted --remove-interface=k3mesh")
    assert converge(firewalld)
    assert firewalld.sh("firewall-cmd --get-zone-of-interface=k3mesh") == "trusted"
    firewalld.call(owner_firewall.close_locked)
    assert firewalld.sh(ZONES) == before


def test_the_owner_of_a_firewalld_takes_over_by_following_the_advice(firewalld):
    def advice():
        return missing_rules(firewalld.call(owner_firewall.read_rules), MESH, PROFILE, PEERS)

    converge(firewalld)
    firewalld.sh("\n".join(advice()))
    assert converge(firewalld, may_open=False)
    assert (zones_with(firewalld, 51820), advice()) == ([], [])
    firewalld.call(owner_firewall.close_locked)
    assert firewalld.sh("firewall-cmd --zone=trusted --list-sources; firewall-cmd --query-port=51820/udp") == "yes"


def test_ufw_keeps_the_owners_rules_and_one_that_they_add_again(with_ufw):
    with_ufw.sh("ufw limit 6443/tcp; ufw allow log 51820/udp comment vpn; ufw route allow log from 10.42.0.0/16")
    with_ufw.sh("ufw allow in on k3mesh log-all")
    before = with_ufw.sh("ufw show added")
    assert [with_ufw.call(ufw.converge, needs=NEEDS) for _ in range(2)] == [True, False]
    assert "ufw allow from 2001:db8::12 comment 'k3mesh'" in with_ufw.sh("ufw show added")
    with_ufw.sh("ufw allow from 192.0.2.12")
    with_ufw.call(ufw.close)
    assert with_ufw.sh("ufw show added") == f"{before}\nufw allow from 192.0.2.12"

    with_ufw.sh("ufw deny 51820/udp")
    with pytest.raises(HostError, match="the host has `ufw deny 51820/udp`"):
        with_ufw.call(ufw.converge, needs=NEEDS)
