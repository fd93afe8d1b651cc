"""stacks/Pulumi.three.yaml moves to a provider's floating address, and then behind someone else's balancer."""

import json
import sys

import pytest

from tests.lab.shell import CHECKOUT
from tests.lab.wait import until
from tests.scenarios import provider, web

pytestmark = [pytest.mark.lab, pytest.mark.full]

OWN, FLOATING, THEIRS = "192.0.2.21", "198.18.0.7", "192.0.2.50"
NODES = ("node-1", "node-2", "node-3")
MOVE = f'curl -fsS -X POST -H @/etc/provider-token "http://{provider.GATEWAY}:{provider.PORT}/$K3MESH_ADDRESS"'


def test_a_command_moves_a_providers_address(site):
    site.lab.use_stack("three")
    site.up()
    web.run_mirror(site, "node-1")
    site.lab.router_sh(f"nft add rule inet lab input tcp dport {provider.PORT} accept")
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
    assert all(site.lab.sh(node, "pgrep -x haproxy", check=False).returncode for node in NODES)
    assert not any(FLOATING in site.out(node, "ip address") for node in NODES)
    site.lab.add_host("stranger", "198.51.100.9")
    assert [port for port in (6443, 10280) if site.is_open("stranger", OWN, port)] == []
    site.wait_until_healthy()
    site.assert_no_changes()

    site.lab.sh(
        "theirs", "cat > /etc/haproxy/haproxy.cfg && systemctl restart haproxy", input=haproxy_config(ports[:2])
    )
    until(lambda: [finding["code"] for finding in site.findings()] == ["ingress-down"], 60, "doctor to miss port 443")
