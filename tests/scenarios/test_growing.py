"""One cluster through every shape on existing hosts, each by an edit."""

import json
import sys

import pytest

from tests.lab.shell import CHECKOUT
from tests.lab.wait import until
from tests.scenarios import provider, web
from tests.scenarios.deployment import hosts

pytestmark = [pytest.mark.lab, pytest.mark.full]

OWN, VIP, FLOATING, THEIRS = "192.0.2.21", "192.0.2.100", "198.18.0.7", "192.0.2.50"
NODES = ("node-1", "node-2", "node-3")
MOVE = f'curl -fsS -X POST -H @/etc/provider-token "http://{provider.GATEWAY}:{provider.PORT}/$K3MESH_ADDRESS"'


def balancing(site, *names):
    return [name for name in names if site.lab.sh(name, "pgrep -x haproxy", check=False).returncode == 0]


def test_one_machine_is_a_cluster(site):
    site.lab.use_stack("single")
    site.up()
    web.run_mirror(site, "node-1")
    assert site.outputs()["joinAddress"] == f"https://{OWN}:6443"
    assert web.client_seen(site, OWN) == {web.OPERATOR}
    site.lab.add_host("stranger", "198.51.100.9")
    assert [port for port in (22, 80, 443, 6443, 62936) if site.is_open("stranger", OWN, port)] == [22, 80, 443]
    assert "X-Real-Ip" in site.kubectl("exec", "mirror", "--", "wget", "-qO-", "--header", f"Host: {web.MIRROR}", OWN)
    site.wait_until_healthy()
    site.assert_no_changes()


def test_it_grows_to_three_and_the_old_address_serves_until_they_have_joined(site):
    identity, old_kubeconfig = site.identity(), site.lab.folder / "old-kubeconfig"
    old_kubeconfig.write_text(site.outputs()["kubeconfig"])
    site.set(endpoint={"vip": f"{VIP}/24"}, pools={"node": hosts("server", *zip(NODES, (21, 22, 23), strict=True))})
    with web.visited(site, OWN):
        site.interrupted_up(["node-3", "is healthy"])
    site.up()
    assert (site.identity(), site.ready_nodes()) == (identity, set(NODES))
    assert web.client_seen(site, VIP) == {web.OPERATOR}
    assert not site.is_open(None, OWN, 80)
    assert site.kubectl(f"--kubeconfig={old_kubeconfig}", "get", "--raw", "/readyz") == "ok"
    site.wait_until_healthy()


def cut_off(site, name):
    """From the mesh alone. Returns what undoes it."""
    rule = "type filter hook input priority 0; udp dport 51820 drop; udp sport 51820 drop;"
    site.lab.sh(name, "nft -f -", input=f"table inet cut {{ chain cut {{ {rule} }}; }}")
    return lambda: site.lab.sh(name, "nft delete table inet cut")


def test_a_server_that_is_cut_off_from_the_mesh_gives_the_address_up(site):
    holder = site.holder(VIP, *NODES)
    reconnect = cut_off(site, holder)
    until(lambda: site.holder(VIP, *NODES) != holder, 90, "the address to move")
    assert site.patiently("get", "--raw", "/readyz") == "ok"
    reconnect()
    site.wait_until_healthy()


def test_the_balancers_move_onto_their_own_machines(site):
    with site.writing(), web.visited(site, VIP):
        with site.edit() as cluster:
            cluster["pools"]["lb"] = hosts("balancer", ("lb-1", 11), ("lb-2", 12))
        site.up()
    assert balancing(site, *NODES, "lb-1", "lb-2") == ["lb-1", "lb-2"]
    assert site.holder(VIP, *NODES, "lb-1", "lb-2").startswith("lb-")
    assert web.client_seen(site, VIP) == {web.OPERATOR}
    site.wait_until_healthy()


def test_and_back(site):
    with site.writing(), web.visited(site, VIP):
        with site.edit() as cluster:
            del cluster["pools"]["lb"]
        site.up()
    assert balancing(site, *NODES, "lb-1", "lb-2") == list(NODES)
    assert web.client_seen(site, VIP) == {web.OPERATOR}
    site.wait_until_healthy()


def test_a_command_moves_a_providers_address(site):
    site.lab.spawn(
        "provider", sys.executable, CHECKOUT / "tests/scenarios/provider.py", FLOATING, "s3cret", netns="router"
    )
    site.lab.run("pulumi", "config", "set", "--secret", "--path", "setupSecrets.token", "Authorization: s3cret")
    site.set(
        endpoint={"vip": FLOATING, "moveCommand": MOVE}, setup={"files": {"/etc/provider-token": {"secret": "token"}}}
    )
    site.up()
    assert web.client_seen(site, FLOATING) == {web.OPERATOR}

    def routed_to():
        return f"node-{site.lab.router_sh(f'ip route show {FLOATING}').stdout.split()[2][-1]}"

    first = routed_to()
    site.lab.sh(first, "systemctl stop k3mesh-haproxy")
    until(lambda: routed_to() != first, 30, "the address to move")
    web.wait_until_it_answers(site, FLOATING, web.MIRROR)
    site.lab.sh(first, "systemctl start k3mesh-haproxy")
    site.wait_until_healthy()

    site.lab.stop("provider")
    until(lambda: [finding["code"] for finding in site.findings()] == ["move-fails"], 60, "doctor to say so")


def haproxy_config(ports):
    """As the owner of the balancer would write it from what `plan` lists."""
    text = "defaults\n mode tcp\n timeout connect 2s\n timeout client 1h\n timeout server 1h\n retries 3\n"
    for port in ports:
        _, _, path, *rest = port["check"].replace(",", "").split()
        check = "check-ssl verify none" if port["name"] == "api" else f"port {rest[-1]}"
        text += f"listen {port['name']}\n bind :{port['port']}\n option httpchk GET {path}\n option redispatch\n"
        for name, address in port["backends"].items():
            proxied = "send-proxy" * port["proxyProtocol"]
            text += f" server {name} {address}:{port['backendPort']} check inter 500ms {check} {proxied}\n"
    return text


def test_someone_elses_balancer_takes_over_with_what_plan_lists(site):
    site.set(endpoint={"address": THEIRS}, setup=None)
    site.lab.run("pulumi", "config", "rm", "setupSecrets")
    ports = json.loads(site.lab.run("k3mesh", "plan", "--json", site.lab.stack_file).stdout)["balancer"]
    site.lab.add_host("theirs", THEIRS)
    site.lab.sh("theirs", "apt-get -qq update && apt-get -qq install -y haproxy")
    site.lab.sh("theirs", "cat > /etc/haproxy/haproxy.cfg && systemctl restart haproxy", input=haproxy_config(ports))
    site.up()
    assert site.outputs()["joinAddress"] == f"https://{THEIRS}:6443"
    assert web.client_seen(site, THEIRS) == {web.OPERATOR}
    assert balancing(site, *NODES) == []
    assert not any(FLOATING in site.out(node, "ip address") for node in NODES)
    assert [port for port in (6443, 10280) if site.is_open("stranger", OWN, port)] == []
    site.wait_until_healthy()
    site.assert_no_changes()

    site.lab.sh(
        "theirs", "cat > /etc/haproxy/haproxy.cfg && systemctl restart haproxy", input=haproxy_config(ports[:2])
    )
    until(lambda: [finding["code"] for finding in site.findings()] == ["ingress-down"], 60, "doctor to miss port 443")
