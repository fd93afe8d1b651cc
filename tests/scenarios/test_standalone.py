"""Mesh, BalancerPair and HostCommand on their own, while hosts come and go."""

from pathlib import Path

import pytest

from tests.lab.wait import until
from tests.scenarios.example import Example

pytestmark = [pytest.mark.lab, pytest.mark.full]

VIP = "192.0.2.100"
HOSTS = {
    "lb-1": "192.0.2.11",
    "lb-2": "192.0.2.12",
    "web-1": "192.0.2.21",
    "web-2": "192.0.2.22",
    "web-3": "192.0.2.23",
}
LEFT_BEHIND = "ls -d /sys/class/net/k3mesh /etc/k3mesh /var/lib/k3mesh 2>/dev/null || true"


@pytest.fixture(scope="module")
def example(site):
    site.lab.add_hosts([item for item in HOSTS.items() if item[0] not in site.lab.host_names()])
    return Example(site, Path(__file__).with_name("web"))


def balanced(balancers, backends, idle=(), **more):
    admitted = {"backends": backends, "targetPort": 8080, "allowCidrs": ["198.51.100.7"]}
    return more | {
        "hosts": {name: HOSTS[name] for name in (*balancers, *backends, *idle)},
        "balancers": balancers,
        "endpoint": {"vip": f"{VIP}/24"},
        "ports": {
            "checked": admitted | {"port": 80, "httpCheck": "/name"},
            "plain": admitted | {"port": 81},
            "private": {"port": 82, "backends": backends, "targetPort": 8080},
        },
    }


def await_answers(site, port, *names):
    def answers():
        return set(site.lab.run("curl", "-sf", "-m", "3", "-w", " ", *[f"{VIP}:{port}/name"] * 6).stdout.split())

    until(lambda: answers() == set(names), 60, f"port {port} to be served by {names}")


def peers(site, host):
    return set(site.out(host, "sed -n 's/^# \\([a-z]*-[0-9]\\)$/\\1/p' /etc/wireguard/k3mesh.conf").split())


def test_one_statement_of_the_ports_opens_forwards_and_checks_them(site, example):
    inner = {"network": {"podCidr": "10.244.0.0/16"}, "inner_links": ["cali*"], "private_udp": [4789]}
    example.set(mesh=balanced(["lb-1"], ["web-1", "web-2", "web-3"], **inner))
    example.up()
    for port in (80, 81):
        await_answers(site, port, "web-1", "web-2", "web-3")
    assert site.is_open("web-1", VIP, 82)
    assert not site.is_open(None, VIP, 82)
    assert not site.is_open(None, HOSTS["web-1"], 8080)

    site.lab.sh("web-2", "mv /srv/web/name /srv/web/hidden")
    await_answers(site, 80, "web-1", "web-3")
    site.lab.sh("web-2", "mv /srv/web/hidden /srv/web/name")


def test_the_pods_of_another_cni_pass_the_firewall_by_their_links_name(site, example):
    site.lab.sh("web-1", "ip link add inner type veth peer name cali1234 && ip address add 10.244.0.1/24 dev cali1234")
    pod = """
        ip netns add pod && ip link set inner netns pod && ip link set cali1234 up
        ip -n pod address add 10.244.0.2/24 dev inner && ip -n pod link set inner up
    """
    site.lab.sh("web-1", pod)
    fetch = "nsenter --net=/run/netns/pod curl -sf -m 2 10.244.0.1:8080/name"
    assert until(lambda: site.out("web-1", fetch), 20, "the pod to reach its host") == "web-1"
    site.lab.sh("web-1", "ip link set cali1234 down && ip link set cali1234 name other && ip link set other up")
    assert site.lab.sh("web-1", fetch, check=False).returncode


def test_one_up_swaps_the_balancer_removes_a_host_and_takes_another_off_the_list(site, example):
    example.set(mesh=balanced(["lb-2"], ["web-1"], idle=["web-2"]))
    example.up()
    assert site.holder(VIP, "lb-1", "lb-2") == "lb-2"
    await_answers(site, 81, "web-1")
    haproxy = site.out("lb-2", "cat /etc/k3mesh/haproxy.cfg")
    assert [name for name in HOSTS if f"server {name}" in haproxy] == ["web-1"]
    assert peers(site, "web-1") == {"lb-2", "web-2"}
    assert [site.out(name, LEFT_BEHIND) for name in ("lb-1", "web-3")] == ["", ""]
    assert not site.is_open(None, HOSTS["web-3"], 8080)
    assert site.is_open(None, HOSTS["web-2"], 8080)
    assert example.outputs()["runs"] == {"web-1": "1\n", "web-2": "1\n"}
    example.pulumi("preview", "--expect-no-changes")


def test_without_balancers_the_mesh_prunes_itself_and_skips_an_offline_host(site, example):
    site.lab.kill("web-2")
    example.set(
        mesh={"hosts": {name: HOSTS[name] for name in ("web-1", "web-2")}, "offline": ["web-2"], "reconcile": 1}
    )
    assert "web-2 is offline" in example.up()
    assert site.out("lb-2", LEFT_BEHIND) == ""
    assert peers(site, "web-1") == {"web-2"}
    assert example.outputs()["runs"] == {"web-1": "2\n", "web-2": "1\n"}


def test_destroy_runs_on_delete_and_cleans(site, example):
    example.pulumi("destroy", "--yes", "--skip-preview")
    assert site.out("web-1", LEFT_BEHIND) == ""
    assert not site.is_open(None, HOSTS["web-1"], 8080)
