"""examples/kubeadm: Mesh and BalancerPair in front of real kubeadm."""

import json

import pytest

from tests.lab import kubeadm
from tests.lab.shell import CHECKOUT, write
from tests.lab.wait import until
from tests.scenarios.example import Example

pytestmark = [pytest.mark.lab, pytest.mark.full]

VIP = "192.0.2.100"
BALANCERS, NODES = ("lb-1", "lb-2"), ("cp-1", "cp-2", "cp-3")


@pytest.fixture(scope="module")
def example(site):
    example = Example(site, CHECKOUT / "examples/kubeadm")
    if not site.lab.host_names():
        hosts = example.get("balancers") | example.get("controlPlanes")
        site.lab.add_hosts([(name, host["address"]) for name, host in hosts.items()])
        kubeadm.install(site.lab, NODES)
    example.set(overrides=kubeadm.SETTINGS)
    return example


def test_with_the_balancers_address_as_its_own_the_first_node_never_starts(site, example):
    # The kubelet goes on trying after kubeadm has given up, so kubeadm need not wait its four minutes.
    mistake = {"localAPIEndpoint": {"advertiseAddress": VIP}, "timeouts": {"controlPlaneComponentHealthCheck": "1s"}}
    example.set(overrides=kubeadm.SETTINGS | {"InitConfiguration": kubeadm.SETTINGS["InitConfiguration"] | mistake})
    assert "cp-1: the script exited with 1" in example.up(succeeds=False)

    error = f"listen tcp {VIP}:2380: bind: cannot assign requested address"
    until(lambda: error in site.out("cp-1", "cat /var/log/pods/*_etcd-*/etcd/*.log"), 90, "etcd's bind error", 1)
    until(lambda: site.is_open(None, VIP, 6443), 30, "a balancer to accept connections")
    assert site.lab.run("curl", "-ksf", "-m", "3", f"https://{VIP}:6443/readyz", check=False).returncode

    site.lab.sh("cp-1", "kubeadm reset --force --kubeconfig /nonexistent")
    example.set(overrides=kubeadm.SETTINGS)


def test_three_control_plane_nodes_join_on_their_mesh_addresses(site, example):
    example.up()
    outputs = example.outputs()
    write(site.lab.operator.kubeconfig, outputs["kubeconfig"], 0o600)
    assert f"server: https://{VIP}:6443" in outputs["kubeconfig"]
    until(lambda: site.ready_nodes() == set(NODES), 90, "three Ready nodes", 1)

    mesh = {name: outputs["meshAddresses"][name] for name in NODES}
    listed = site.get("nodes", "-l", "node-role.kubernetes.io/control-plane")["items"]
    assert {node["metadata"]["name"]: node["status"]["addresses"][0]["address"] for node in listed} == mesh

    def advertised():
        return {one["addresses"][0] for one in site.get("endpointslice", "kubernetes")["endpoints"]}

    until(lambda: advertised() == set(mesh.values()), 90, "every API server to advertise its mesh address", 1)
    for name in NODES:
        names = site.out(name, "openssl x509 -noout -ext subjectAltName -in /etc/kubernetes/pki/apiserver.crt")
        assert all(f"IP Address:{ip}" in names for ip in (VIP, *map(outputs["meshAddresses"].get, BALANCERS)))
    example.pulumi("preview", "--expect-no-changes")


def test_only_the_endpoint_is_open_and_no_secret_is_in_the_open(site, example):
    outputs = example.outputs()
    for port in (6443, 10250):
        assert site.is_open("cp-2", outputs["meshAddresses"]["cp-1"], port)
        assert not site.is_open(None, "192.0.2.21", port)
    joined = json.loads(site.out("cp-2", "cat /etc/kubernetes/kubeadm.yaml"))
    secrets = [joined["discovery"]["bootstrapToken"]["token"], joined["controlPlane"]["certificateKey"]]
    secrets.append(outputs["kubeconfig"].split()[-1])
    visible = example.state() + site.transcript.read_text()
    assert [secret for secret in secrets if secret in visible] == []
    assert site.out("cp-2", "stat -c %a /etc/kubernetes/kubeadm.yaml") == "600"


def test_the_api_survives_losing_the_active_balancer_and_the_first_node(site, example):
    site.patiently("create", "configmap", "before")
    holder = site.holder(VIP, *BALANCERS)
    site.lab.kill(holder)
    site.lab.kill("cp-1")
    assert site.holder(VIP, *BALANCERS) != holder
    site.patiently("annotate", "--overwrite", "configmap", "before", "written=afterwards")
    assert site.get("configmap", "before")["metadata"]["annotations"] == {"written": "afterwards"}


def test_destroy_resets_and_cleans_the_hosts_that_are_left(site, example):
    survivor = site.holder(VIP, *BALANCERS)
    example.pulumi("destroy", "--yes", "--skip-preview")
    paths = "/sys/class/net/k3mesh /etc/k3mesh /etc/kubernetes/*.conf /var/lib/etcd/member"
    for name in (survivor, "cp-2", "cp-3"):
        assert site.out(name, f"ls -d {paths} 2>/dev/null || true") == ""
    assert not site.is_open(None, VIP, 6443)
