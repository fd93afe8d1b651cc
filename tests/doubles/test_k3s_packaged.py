"""The k3s stand-in's packaged components on a server and an agent. The steps share one cluster, in order."""

import json

import pytest
import yaml

from tests.doubles.k3s_hosts import HOSTS, Cluster, url
from tests.lab import Lab
from tests.lab.wait import until

pytestmark = [pytest.mark.lab, pytest.mark.full]

SERVER = {"token": "password", "cluster-init": True}
A1, S1 = HOSTS["a1"], HOSTS["s1"]
# Answers with the address that Traefik takes for the client's.
APP = r"""
mkdir -p /tmp/cgi-bin && cd /tmp
printf '#!/bin/sh\necho; echo $HTTP_X_REAL_IP' > cgi-bin/who && chmod +x cgi-bin/who
exec httpd -f -p 8080
"""
ON_HOST_PORTS = {
    "deployment": {"kind": "DaemonSet"},
    "updateStrategy": {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}},
    "nodeSelector": {"kubernetes.io/hostname": "a1"},
    "ports": {"web": {"hostPort": 80, "proxyProtocol": {"trustedIPs": [S1]}}, "websecure": {"hostPort": 443}},
    "providers": {
        "kubernetesIngress": {"publishedService": {"enabled": False}, "ingressEndpoint": {"ip": "192.0.2.9"}}
    },
}


class Packaged(Cluster):
    def system(self, arguments):
        return self.kubectl(f"-n kube-system {arguments}")

    def wait_system(self, arguments, text="", seconds=90):
        def shown():
            output = self.system(arguments)
            return text in output and output

        return until(shown, seconds, f"{text!r} from kubectl {arguments}", 1)

    def wait_gone(self, arguments):
        until(lambda: not self.system(f"get {arguments} --ignore-not-found -o name"), 60, f"no {arguments}", 1)

    def apply(self, kind, name, version="helm.cattle.io/v1", check=True, **body):
        document = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **body}
        return self.lab.sh("s1", "k3s kubectl -n kube-system apply -f -", input=json.dumps(document), check=check)

    def set_traefik(self, values):
        self.apply("HelmChartConfig", "traefik", spec={"valuesContent": yaml.safe_dump(values)})

    def client_seen(self, options):
        return until(lambda: self.out("s1", f"curl -fsk -m 3 {options}/cgi-bin/who"), 90, f"an answer at {options}", 1)

    def restart(self, config):
        self.configure("s1", config)
        self.lab.sh("s1", "systemctl restart k3s", timeout=120)


@pytest.fixture(scope="module")
def cluster():
    with Lab.start() as lab:
        cluster = Packaged(lab)
        for host, config in {"s1": SERVER, "a1": {"server": url("s1"), "token": "password"}}.items():
            lab.add_host(host, [HOSTS[host]])
            cluster.install(host)
            cluster.start(host, config)
        cluster.wait_active("s1", "a1")
        yield cluster


def test_an_ingress_answers_through_servicelb_which_hides_the_client(cluster):
    cluster.lab.sh("s1", "cat > /app.sh", input=APP)
    cluster.wait_kubectl('run app --image=lab/busybox:1 --port=8080 --command -- sh -c "$(cat /app.sh)"')
    cluster.kubectl("expose pod app && k3s kubectl create ingress app --rule='/*=app:8080' --class=traefik")
    cluster.wait_system("get job helm-install-traefik -o jsonpath={.status.succeeded}", "1")
    assert cluster.system("get helmchart traefik -o jsonpath={.status.jobName}") == "helm-install-traefik"
    assert cluster.client_seen(f"http://{A1}").startswith("10.42.")
    assert cluster.client_seen(f"https://{A1}").startswith("10.42.")
    cluster.wait_system("-n default get ingress app -o jsonpath={..ip}", f"{S1} {A1}")


def test_names_resolve_inside_the_cluster_only(cluster):
    assert "10.43.0.1" in cluster.wait_kubectl("exec app -- nslookup -type=a kubernetes.default.svc.cluster.local")
    assert "can't find example.org" in cluster.kubectl("exec app -- nslookup -type=a example.org 2>&1 || true")


def test_a_misspelt_field_or_value_is_refused(cluster):
    refusal = cluster.apply("HelmChartConfig", "traefik", check=False, spec={"valueContent": ""})
    assert 'unknown field "spec.valueContent"' in refusal.stderr
    cluster.set_traefik({"ports": {"web": {"hostport": 80}}})
    cluster.wait_system("logs job/helm-install-traefik", "ports.web.hostport: unknown key")
    assert cluster.client_seen(f"http://{A1}")


def test_host_ports_are_free_once_servicelb_is_off_and_keep_the_client(cluster):
    cluster.set_traefik(ON_HOST_PORTS)
    cluster.wait_system("get events", "didn't have free ports")
    change = json.dumps({"spec": {"replicas": 2, "revisionHistoryLimit": 5}})
    cluster.system(f"patch deployment coredns -p '{change}'")
    cluster.restart(SERVER | {"disable": ["servicelb"]})
    cluster.wait_gone("daemonset -l svccontroller.k3s.cattle.io/svcname")
    cluster.wait_system("get daemonset traefik -o jsonpath={.status.numberReady}", "1")
    # The Service's status still has the nodes' addresses, so kube-proxy takes the connection before the host port does.
    until(lambda: cluster.client_seen(f"https://{A1}").startswith("10.42."), 60, "kube-proxy to learn of the pod", 1)
    cluster.set_traefik(ON_HOST_PORTS | {"service": {"spec": {"type": "ClusterIP"}}})
    until(lambda: cluster.client_seen(f"https://{A1}") == S1, 60, "the client's own address", 1)
    assert cluster.client_seen(f"-H 'X-Real-Ip: 203.0.113.5' http://{A1}") == S1
    request = r"PROXY TCP4 203.0.113.5 192.0.2.9 1 80\r\nGET /cgi-bin/who HTTP/1.0\r\nHost: app\r\n\r\n"
    talk = f"exec 3<>/dev/tcp/{A1}/80; printf '{request}' >&3; cat <&3"
    assert cluster.out("s1", "bash", input=talk).endswith("203.0.113.5")
    cluster.wait_system("-n default get ingress app -o jsonpath={..ip}", "192.0.2.9")
    cluster.wait_gone("deployment traefik")


def test_the_restart_reset_only_the_fields_of_the_coredns_manifest(cluster):
    cluster.wait_system("get deployment coredns -o jsonpath={.spec.revisionHistoryLimit}", "0")
    assert cluster.system("get deployment coredns -o jsonpath={.spec.replicas}") == "2"


def test_other_charts_get_jobs_that_a_test_can_fail(cluster):
    cluster.system("create configmap lab-helm --from-literal=broken=fail --from-literal=stuck=hang")
    cluster.system("create secret generic values --from-literal=all='a: 1'")
    chart = {"chart": "thing", "repo": "https://charts.example", "failurePolicy": "abort"}
    elsewhere = {
        "targetNamespace": "far",
        "createNamespace": True,
        "valuesSecrets": [{"name": "values", "keys": ["all"]}],
    }
    for name, more in {"fine": elsewhere, "broken": {}, "stuck": {}}.items():
        cluster.apply("HelmChart", name, spec=chart | more)
    cluster.wait_system("logs job/helm-install-fine", "not really installed")
    cluster.wait_system("logs job/helm-install-stuck", "Hanging")
    cluster.wait_system("logs job/helm-install-broken", "waiting for operator intervention")

    cluster.system("delete configmap lab-helm")
    cluster.apply("Secret", "values", "v1", stringData={"all": "a: 2"})
    cluster.apply("HelmChart", "broken", spec=chart | {"failurePolicy": "reinstall"})
    cluster.system("delete helmchart stuck --timeout=60s")
    cluster.wait_system("logs job/helm-install-fine", "Upgrading fine")
    assert "Uninstalling failed" in cluster.wait_system("logs job/helm-install-broken", "STATUS: deployed")
    cluster.wait_gone("job -l helmcharts.helm.cattle.io/chart=stuck")


def test_disabling_uninstalls(cluster):
    cluster.restart(SERVER | {"disable": ["servicelb", "traefik", "coredns"]})
    cluster.wait_gone("helmchart/traefik daemonset/traefik ingressclass/traefik deployment/coredns service/kube-dns")
    # With ServiceLB off, nobody takes its finalizer from the Service.
    assert cluster.system("get service traefik -o jsonpath={.metadata.deletionTimestamp}")


def test_without_flannel_a_node_waits_for_a_cni_and_pulls_through_its_mirror(cluster):
    for host in ("s1", "a1"):
        cluster.lab.kill(host)
    cluster.lab.add_host("spare", [HOSTS["spare"]])
    cluster.install("spare")
    config = {"token": "lone", "flannel-backend": "none", "disable": ["traefik", "coredns"]}
    write = "cat > /etc/rancher/k3s/registries.yaml"
    cluster.lab.sh("spare", write, input="mirrors: {docker.io: {endpoints: []}}")
    assert "mirrors.docker.io.endpoints: unknown key" in cluster.refusal("spare", config)
    mirror = {"endpoint": ["http://127.0.0.1:5000"], "rewrite": {"^a/(.*)": "b/$1"}}
    configs = {"127.0.0.1:5000": {"auth": {"username": "me", "password": 'p"w'}}}
    cluster.lab.sh("spare", write, input=yaml.safe_dump({"mirrors": {"127.0.0.1:5001": mirror}, "configs": configs}))
    cluster.lab.sh("spare", "systemd-run --unit=mirror python3 -m http.server -b 127.0.0.1 -d /srv 5000")
    cluster.start("spare", config)
    cluster.wait_active("spare")
    ready = """get node spare -o 'jsonpath={..conditions[?(@.type=="Ready")].message}'"""
    until(lambda: "cni plugin not initialized" in cluster.kubectl(ready, "spare"), 60, "the kubelet's complaint", 1)

    placed = json.dumps({"spec": {"hostNetwork": True, "nodeName": "spare"}})
    cluster.wait_kubectl(f"run hello --image=lab/busybox:1 --overrides='{placed}' --command -- echo hello", "spare")
    cluster.kubectl(f"run absent --image=127.0.0.1:5001/absent:1 --overrides='{placed}'", "spare")
    assert cluster.wait_kubectl("logs hello", "spare") == "hello"
    until(lambda: "/v2/absent/" in cluster.out("spare", "journalctl -u mirror"), 30, "a pull from the mirror")

    network = {"name": "own", "cniVersion": "1.0.0", "plugins": [{"type": "bridge"}]}
    cluster.lab.sh("spare", "cat > /etc/cni/net.d/own.conflist", input=json.dumps(network))
    cluster.wait_kubectl("wait --for=condition=Ready node spare", "spare")
