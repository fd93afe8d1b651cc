"""A cluster whose owner brings the CNI and a registry mirror, and whose API the operator's machine cannot reach."""

import json

import pytest
import yaml

from tests.lab.wait import until
from tests.scenarios.deployment import cluster_of, hosts

pytestmark = [pytest.mark.lab, pytest.mark.full]

PASSWORD = "pass: 'word' #1"
REGISTRIES = "/etc/rancher/k3s/registries.yaml"
BRIDGE = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True}
CNI = {
    "cniVersion": "1.0.0",
    "name": "own",
    "plugins": [
        BRIDGE | {"ipam": {"type": "host-local", "subnet": "10.42.0.0/24"}},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ],
}


def test_the_first_up_is_green_before_there_is_a_cni(site):
    cluster = cluster_of("own", lb=hosts("balancer", ("lb-1", 11)), server=hosts("server", ("server-1", 21)))
    registries = {"mirrors": {"docker.io": "mirror.test"}, "configs": {"mirror.test": {"auth": {"username": "me"}}}}
    site.lab.use_stack(cluster | {"cni": "none", "adminCidrs": [], "registries": registries})
    site.lab.run("pulumi", "config", "set", "--secret", "--path", 'registryPasswords["mirror.test"]', input=PASSWORD)

    said = site.up()

    assert "Ports 80 and 443 were not tried, since no CNI is installed yet" in said
    assert "NotReady" in site.out("server-1", "k3s kubectl get nodes")
    assert not site.is_open(None, "192.0.2.100", 6443)


def test_the_registrys_password_is_on_the_node_and_nowhere_in_the_open(site):
    written = yaml.safe_load(site.out("server-1", f"cat {REGISTRIES}"))
    assert written["configs"]["mirror.test"]["auth"] == {"username": "me", "password": PASSWORD}
    assert site.out("server-1", f"stat -c %a {REGISTRIES}") == "600"
    assert PASSWORD not in site.transcript.read_text() + site.lab.run("pulumi", "stack", "export").stdout


def test_with_a_cni_the_ingress_answers_though_it_was_set_up_over_ssh(site):
    site.lab.sh("server-1", "mkdir -p /opt/cni/bin && cp /opt/lab/cni/* /opt/cni/bin")
    site.lab.sh("server-1", "mkdir -p /etc/cni/net.d && cat > /etc/cni/net.d/own.conflist", input=json.dumps(CNI))
    until(lambda: " Ready " in site.out("server-1", "k3s kubectl get nodes"), 60, "the node to be Ready")
    site.set(registries=None)
    site.lab.run("pulumi", "config", "rm", "registryPasswords")

    assert "answers on 80 and 443" in site.up()

    assert site.lab.run("curl", "-sk", "https://192.0.2.100").stdout.startswith("404")
    site.lab.sh("server-1", f"test ! -e {REGISTRIES}")


def test_the_cni_cannot_be_changed(site):
    site.set(cni="flannel")
    assert "server-1: cni is fixed at bootstrap, when it was none" in site.failing_up()
