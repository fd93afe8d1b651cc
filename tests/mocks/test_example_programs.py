"""The examples that the lab cannot run whole, as a user's test would see them."""

import json
import re

import pytest
import yaml

from tests.unit.layouts import ROOT


def test_k0s_gets_its_three_ports_and_a_k0sctl_file_that_matches(mock_up):
    stack = mock_up("examples/k0s", stack="example")
    k0sctl = yaml.safe_load(stack.outputs["k0sctl"])["spec"]
    k0s, hosts = k0sctl["k0s"]["config"]["spec"], {host["hostname"]: host for host in k0sctl["hosts"]}
    assert [host["role"] for host in hosts.values()] == ["controller"] * 3 + ["worker"] * 2
    assert hosts["worker-2"]["ssh"] == {"address": "192.0.2.32", "user": "ubuntu", "port": 2222}
    assert all(host["privateAddress"] == stack.node(name).mesh_address for name, host in hosts.items())

    ports = [k0s["api"]["port"], k0s["konnectivity"]["agentPort"], k0s["api"]["k0sApiPort"]]
    assert ports == [6443, 8132, 9443]
    controllers = [host["privateAddress"] for host in hosts.values() if host["role"] == "controller"]
    for balancer in map(stack.node, ("lb-1", "lb-2")):
        haproxy = balancer.files["/etc/k3mesh/haproxy.cfg"]
        assert re.findall(r"bind 0.0.0.0:(\d+)", haproxy) == list(map(str, ports))
        backends = set(re.findall(r"^ +server \S+ (\S+)", haproxy, re.M))
        assert backends == {f"{ip}:{port}" for port in ports for ip in controllers}
        assert f"{k0s['api']['externalAddress']}/32" in balancer.files["/etc/k3mesh/keepalived.conf"]
    assert k0s["api"]["externalAddress"] in k0s["api"]["sans"]

    worker, network = stack.node("worker-1").files, k0s["network"]
    closed = (network["podCIDR"], network["serviceCIDR"], f"udp dport {network['calico']['vxlanPort']} drop")
    assert all(words in worker["/etc/k3mesh/firewall.nft"] for words in (*closed, '"cali*" accept'))
    assert f"MTU = {network['calico']['mtu'] + 50}" in worker["/etc/wireguard/k3mesh.conf"]


def test_kubeadm_gets_the_endpoint_as_its_endpoint_and_the_mesh_as_its_own_address(mock_up):
    invitation = "kubeadm join 192.0.2.100:6443 --token TOKEN --discovery-token-ca-cert-hash HASH \nKEY\n"
    overrides = {"ClusterConfiguration": {"apiServer": {"extraArgs": []}}}
    stack = mock_up(
        "examples/kubeadm",
        stack="example",
        config={"overrides": overrides},
        outputs={"k3mesh:index:HostCommand": {"stdout": invitation}},
    )
    (init, cluster, _), (join,) = (
        yaml.safe_load_all(stack.resource(f"kubeadm-{name}-script").job["stdin"]) for name in ("cp-1", "cp-3")
    )
    assert cluster["controlPlaneEndpoint"] == "192.0.2.100:6443"
    assert cluster["apiServer"]["certSANs"][0] == "192.0.2.100"
    assert init["localAPIEndpoint"] == {"advertiseAddress": stack.node("cp-1").mesh_address}
    assert join["controlPlane"] == {
        "localAPIEndpoint": {"advertiseAddress": stack.node("cp-3").mesh_address},
        "certificateKey": "KEY",
    }
    assert "balancers-balance" in stack.waits_for(stack.resource("kubeadm-cp-1-script"))
    assert "kubeadm-cp-2-script" in stack.waits_for(stack.resource("invite-cp-3-script"))
    assert stack.secret_outputs == {"kubeconfig"}


@pytest.mark.filterwarnings("ignore:digitalocean:DeprecationWarning")
@pytest.mark.parametrize("preview", [False, True])
def test_a_whole_cluster_at_another_provider(mock_up, monkeypatch, preview):
    monkeypatch.syspath_prepend(ROOT / ".venv/example-sdk")
    made = {f"node-{number}": {"ipv4Address": f"198.51.100.2{number}"} for number in (1, 2, 3)}
    stack = mock_up(
        "examples/other-provider",
        config={"adminCidr": "203.0.113.7", "sshPublicKey": "ssh-ed25519 AAAA"},
        secrets={"moveToken": "the-move-token"},
        outputs={} if preview else made | {"endpoint": {"ipAddress": "203.0.113.50"}},
        preview=preview,
    )
    assert {"node-3", "endpoint"} <= stack.waits_for(stack.resource("droplets-mesh-preflight"))
    assert stack.warnings == []
    if preview:
        return
    node = stack.node("node-2")
    assert (node.k3s["server"], node.k3s["tls-san"]) == ("https://203.0.113.50:6443", ["203.0.113.50"])
    assert json.loads(node.files["/etc/k3mesh/balancer-watch.json"])["command"]["address"] == "203.0.113.50"
    assert node.files["/usr/local/bin/take-ip"] == (ROOT / "examples/other-provider/take_ip.py").read_text()
    assert json.loads(node.files["/etc/take-ip.json"])["token"] == "the-move-token"
    assert "the-move-token" not in json.dumps([one.visible_inputs for one in stack.resources])
