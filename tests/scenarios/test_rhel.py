"""Hosts with dnf, firewalld, NetworkManager and Python 3.9 in every role, beside one with Debian and ufw."""

import json
import time

import pytest

from tests.lab.hosts import prepare_for_hosts
from tests.lab.systems import RHEL_LIKE
from tests.lab.wait import until
from tests.scenarios import firewalls, web
from tests.scenarios.deployment import cluster_of, hosts

pytestmark = [pytest.mark.lab, pytest.mark.full]

VIP = "192.0.2.100"
BALANCERS, NODES = ("lb-1", "lb-2"), ("server-1", "agent-1", "vm-1")
RHEL = ("lb-1", "server-1", "agent-1")
CLUSTER = cluster_of(
    "mixed",
    lb=hosts("balancer", ("lb-1", 11), ("lb-2", 12)),
    server=hosts("server", ("server-1", 21)),
    agent=hosts("agent", ("agent-1", 31), user="rocky", setup={"packages": ["socat"]}),
    vm={"role": "agent", "count": 1, "type": "cpx22", "location": "fsn1", "image": "rocky-9", "openFirewall": True},
) | {"forward": {"git": {"port": 2222, "targetPort": 80}}}
OWNERS = {
    # Not the default zone, with a port that firewalld would merge with the API's, and a zone that claims a peer.
    "lb-1": """
        nmcli connection modify eth0 connection.zone work connection.autoconnect yes && nmcli connection up eth0
        printf '[device-eth0]\\nmatch-device=eth0\\nkeep-configuration=no\\n' > /etc/NetworkManager/conf.d/eth0.conf
        firewall-cmd --permanent --zone=work --add-port=6444/tcp
        firewall-cmd --permanent --zone=internal --add-source=192.0.2.31
        firewall-cmd --reload
    """,
    "lb-2": """
        apt-get update -qq && apt-get install -yqq ufw && ufw logging off
        ufw allow 22/tcp && ufw allow log 80/tcp comment shop && ufw --force enable
    """,
    # A rule that k3mesh would add too, and one that a reload would drop.
    "server-1": """
        firewall-cmd --permanent --zone=trusted --add-source=10.43.0.0/16 && firewall-cmd --reload
        firewall-cmd --add-port=8080/tcp
    """,
    "agent-1": "systemctl enable nm-cloud-setup.timer",
}
DENIAL = (
    'type=AVC msg=audit({}.120:88): avc:  denied  {{ name_bind }} for  pid=911 comm="haproxy" src=6443 '
    "scontext=system_u:system_r:haproxy_t:s0 tcontext=system_u:object_r:unreserved_port_t:s0 tclass=tcp_socket "
    "permissive=0\n"
)


@pytest.fixture(scope="module")
def owners_rules(site):
    prepare_for_hosts([RHEL_LIKE])
    site.lab.use_stack(CLUSTER, systems=dict.fromkeys(RHEL, RHEL_LIKE))
    firewalls.await_firewalld(site, *RHEL)
    for name, script in OWNERS.items():
        site.lab.sh(name, script)
    return firewalls.rules(site, *OWNERS)


def refusals(site):
    problems = json.loads(site.lab.run("k3mesh", "check", "--json", check=False).stdout)["problems"]
    return sorted((problem["host"], problem["message"].split()[0]) for problem in problems)


def is_labelled(site, name, path):
    """By the stand-in's notes: whether the file that is there now was relabelled under that path."""
    return site.out(name, f"stat -c '%i %n' {path}") in site.out(name, "cat /var/lib/lab-selinux/labelled").split("\n")


def test_the_firewalls_and_nm_cloud_setup_are_refused_until_they_are_dealt_with(site, owners_rules):
    closed = [(name, "ufw" if name == "lb-2" else "firewalld") for name in OWNERS]
    assert refusals(site) == sorted([*closed, ("agent-1", "nm-cloud-setup")])
    site.lab.sh("agent-1", "systemctl disable nm-cloud-setup.service nm-cloud-setup.timer")
    with site.edit() as cluster:
        for pool in cluster["pools"].values():
            pool["openFirewall"] = True
    assert refusals(site) == []
    assert firewalls.rules(site, *OWNERS) == owners_rules


def test_the_cluster_builds_and_serves(site):
    site.up()
    assert site.ready_nodes() == set(NODES)
    assert site.out("vm-1", "python3 -V; rpm -q wireguard-tools; firewall-cmd --state").startswith("Python 3.9.")
    site.lab.sh("agent-1", "rpm -q socat")
    site.run_web_pods("agent-1", "vm-1")
    site.wait_until_pods_talk("agent-1", "vm-1")
    web.run_mirror(site, "agent-1")
    web.wait_until_it_answers(site, VIP, web.MIRROR)
    site.wait_until_healthy()
    site.assert_no_changes()
    assert not site.is_open(None, "192.0.2.21", 10250)
    for link in ("k3mesh", "cni0", "flannel.1"):
        assert "unmanaged" in site.out("agent-1", f"nmcli -g GENERAL.STATE device show {link}")


def test_selinux_is_given_what_its_policy_asks_for(site):
    assert site.out("lb-1", "cat /var/lib/lab-selinux/haproxy_connect_any") == "on"
    assert is_labelled(site, "lb-1", "/run/keepalived-k3mesh")
    assert site.out("lb-1", "ls /run/keepalived-k3mesh").split() == ["balancer-unfit", "haproxy-down"]
    assert site.out("lb-2", "ls -d /run/keepalived-k3mesh 2>/dev/null || true") == ""
    for name in NODES:
        site.lab.sh(name, "rpm -q container-selinux k3s-selinux; grep -rx 'selinux: true' /etc/rancher/k3s")
        assert is_labelled(site, name, "/usr/local/bin/k3s")

    site.lab.sh("lb-1", "install -D /dev/stdin /var/log/audit/audit.log", input=DENIAL.format(int(time.time())))
    (finding,) = site.findings()
    assert finding["hosts"] == ["lb-1"]
    assert "haproxy may not name_bind port 6443" in finding["cause"]
    site.lab.sh("lb-1", "rm /var/log/audit/audit.log")


def test_the_rules_follow_an_edit_and_an_upgrade_relabels_k3s(site):
    def have_the_port():
        return [name for name, lines in firewalls.rules(site, *BALANCERS).items() if "2222" in "".join(lines)]

    assert have_the_port() == list(BALANCERS)
    site.lab.sh("vm-1", "systemctl enable nm-cloud-setup.service")
    site.set(forward=None, version="v1.36.3+k3s1")
    site.up()
    assert have_the_port() == []
    assert site.out("vm-1", "systemctl is-enabled nm-cloud-setup.service || true") == "disabled"
    assert all(is_labelled(site, name, "/usr/local/bin/k3s") for name in NODES)


def test_patch_upgrades_with_dnf_and_the_rules_outlast_the_reboot(site):
    def patch(*flags):
        return json.loads(site.lab.run("k3mesh", "patch", "lb-1", "--json", *flags).stdout)

    site.lab.sh("lb-1", "sed -i s/enabled=0/enabled=1/ /etc/yum.repos.d/lab.repo")
    assert patch("--dry-run")["pending"]["lb-1"]["packages"] == ["haproxy"]
    patched = patch()["patched"]["lb-1"]
    assert patched["packages"] == ["haproxy"]
    assert "k3mesh-haproxy.service runs an old /usr/sbin/haproxy" in patched["reboot"]
    assert patch() == {"patched": {}}
    site.wait_until_healthy()


def test_the_address_fails_over_both_ways(site):
    for _ in BALANCERS:
        holder = site.holder(VIP, *BALANCERS)
        (other,) = set(BALANCERS) - {holder}
        site.wait_until_standing_by(other)
        site.lab.sh(holder, "systemctl stop k3mesh-haproxy")
        until(lambda other=other: site.holder(VIP, *BALANCERS) == other, 30, "the address to move")
        assert site.ready_nodes() == set(NODES)
        web.wait_until_it_answers(site, VIP, web.MIRROR)
        site.lab.sh(holder, "systemctl start k3mesh-haproxy")


def test_alone_it_serves_through_a_reload_of_firewalld_and_of_its_profile(site):
    site.lab.kill("lb-2")
    assert site.holder(VIP, *BALANCERS) == "lb-1"
    site.lab.sh("lb-1", "firewall-cmd --reload && nmcli device reapply eth0")
    web.wait_until_it_answers(site, VIP, web.MIRROR)
    assert site.ready_nodes() == set(NODES)
    site.lab.boot("lb-2")
    site.lab.sh("lb-2", "systemctl start ufw")


def test_destroy_leaves_the_owners_rules_as_they_were(site, owners_rules):
    site.lab.sh("agent-1", "systemctl stop firewalld")
    site.destroy()
    firewalls.await_firewalld(site, "agent-1")
    assert firewalls.rules(site, *OWNERS) == owners_rules
    assert site.out("lb-1", "cat /var/lib/lab-selinux/haproxy_connect_any") == "off"
    ours = "/etc/NetworkManager/conf.d/k3mesh* /etc/yum.repos.d/k3mesh* /etc/rancher/k3s /run/*k3mesh /var/lib/k3mesh"
    assert [site.out(name, f"ls -d {ours} 2>/dev/null || true") for name in RHEL] == ["", "", ""]
