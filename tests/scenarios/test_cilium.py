"""The real Cilium, from its real chart, on two guests. It loads BPF programs, so no node may be a container."""

import json

import pytest

from tests.lab import compiler, registry
from tests.lab.toolchain import cilium_build
from tests.lab.wait import until
from tests.scenarios import web
from tests.scenarios.deployment import UP, hosts, pod

pytestmark = [pytest.mark.lab, pytest.mark.guests]

# Off the balancer's subnet, where it checks them less often: each check costs an emulated server a TLS handshake.
NODES = {"server-1": "198.51.100.21", "agent-1": "198.51.100.31"}
ENDPOINT, NODE_PORT, SECONDS = "192.0.2.100", 30080, 900
VALUES = {
    # The lab's image has no Envoy.
    "envoy": {"enabled": False},
    "l7Proxy": False,
    # Tracing every flow is more than an emulated processor can do.
    "hubble": {"enabled": False},
    # It can also miss the usual deadline of 10 s.
    "operator": {
        "replicas": 1,
        "extraArgs": ["--leader-election-lease-duration=120s", "--leader-election-renew-deadline=100s"],
    },
}
CLUSTER = {
    "name": "cilium",
    # The one minor version that three of Cilium's support.
    "version": "v1.33.13+k3s1",
    "adminCidrs": ["198.51.100.7/32"],
    "cni": "cilium",
    "cilium": {"repo": registry.URL, "values": VALUES},
    "registries": {"mirrors": {"quay.io": registry.URL}},
    "endpoint": {"vip": f"{ENDPOINT}/24"},
    # Pulumi's plugin gives the API 32 s for its schema, and an emulated server may need more.
    "applyOverSsh": True,
    "ingress": {"pools": ["agent"]},
    "pools": {
        "lb": hosts("balancer", ("lb-1", 11)),
        **{
            role: {"role": role, "hosts": {f"{role}-1": {"address": NODES[f"{role}-1"]}}}
            for role in ("server", "agent")
        },
    },
}
OWNERS_CNI = "/etc/cni/net.d/podman.conf"
TRACES = f"""
ls /sys/class/net; ip rule; ip route show table all; grep -c ' bpf_prog_.*_cil_' /proc/kallsyms || true
find /sys/fs/bpf /run/cilium /etc/sysctl.d {OWNERS_CNI}* /etc/cni/net.d/*cilium* /opt/cni/bin/cilium* ! -type d 2>&1 |
    sed 's/^find: .*//' | sort -u
grep -c cilium /proc/mounts || true
(nft list ruleset 2>/dev/null || true) | grep -ci cilium || true
"""


def up(site, succeeds=True):
    return site.pulumi(*UP, succeeds=succeeds, timeout=3600)


def inside(site, name, script):
    return until(lambda: site.lab.run("kubectl", "exec", name, "--", "sh", "-c", script), 120, script, 2).stdout


def agent_pods(site):
    return {item["metadata"]["uid"] for item in site.get("pods", "-n", "kube-system", "-l", "k8s-app=cilium")["items"]}


def test_one_up_gives_ready_nodes_dns_and_ingress(site):
    site.lab.use_stack(CLUSTER, systems=dict.fromkeys(NODES, "debian-13-guest"))
    registry.start(site.lab, cilium_build.published())
    compiler.start(site.lab, cilium_build.source() / "bpf")
    site.lab.sh("agent-1", f"mkdir -p /etc/cni/net.d; echo 'not in use' > {OWNERS_CNI}")
    (site.lab.folder / "before.json").write_text(json.dumps({name: site.out(name, TRACES) for name in NODES}))

    said = up(site)

    assert site.ready_nodes() == set(NODES)
    assert "answers every node" in said and "answers on 80 and 443" in said
    assert said.count("answer on the mesh, and not from outside") >= 2
    assert site.out("agent-1", "pgrep -x kube-proxy || true") == ""


def test_pods_talk_across_the_mesh_at_full_size_and_through_a_service(site):
    service = web.service("web-agent-1", {"port": 80, "targetPort": 8080, "nodePort": NODE_PORT}, type="NodePort")
    site.apply(service, *(pod(f"web-{node}", nodeName=node) for node in NODES))
    until(lambda: site.kubectl("wait", "--for=condition=Ready", "--timeout=5s", "pods", "--all"), SECONDS, "the pods")
    there = site.pod_addresses()["agent-1"]

    assert there.startswith("10.42.")
    # BusyBox's own ip does not show it.
    assert "mtu 1370" in site.out("server-1", "nsenter --net --target $(pgrep -xo httpd) ip route")
    for target in (f"{there}:8080", "web-agent-1.default.svc.cluster.local"):
        assert int(inside(site, "web-server-1", f"wget -qO- http://{target}/blob | wc -c")) == 10 * 2**20


def test_a_node_port_and_a_host_port_answer_on_the_mesh_and_not_from_outside(site):
    mesh = {name: node["meshAddress"] for name, node in site.outputs()["nodes"].items()}
    for name, other in zip(NODES, reversed(NODES), strict=True):
        assert int(site.out(other, f"curl -fsS http://{mesh[name]}:{NODE_PORT}/blob | wc -c")) == 10 * 2**20
        for port in (NODE_PORT, 10280, 4240, 9963):
            assert not site.is_open(None, NODES[name], port), (name, port)
    assert site.out("server-1", f"curl -fsS http://{mesh['agent-1']}:10280/ping") == "OK"
    assert not site.is_open(None, NODES["agent-1"], 80)


def test_an_app_sees_its_client_through_the_balancer(site):
    web.run_mirror(site, "agent-1")
    until(lambda: web.fetch(site, f"http://{ENDPOINT}", web.MIRROR), SECONDS, "the app", 2)
    assert web.client_seen(site, ENDPOINT) == {web.OPERATOR}


def test_doctor_finds_nothing_and_then_a_stopped_agent(site):
    def codes():
        return [(finding["code"], finding["hosts"]) for finding in site.findings("--timeout", "30")]

    until(lambda: codes() == [], 300, "doctor to find nothing")
    site.lab.sh("agent-1", "pkill -STOP -x cilium-agent")
    try:
        assert codes() == [("cni-down", ["agent-1"])]
    finally:
        site.lab.sh("agent-1", "pkill -CONT -x cilium-agent")


def test_a_skipped_minor_and_a_bad_value_leave_the_network_alone(site):
    before = agent_pods(site)
    site.set(cilium=CLUSTER["cilium"] | {"version": "1.18.17"})
    assert "1.18.17 would skip a minor version from 1.20.5. Go to 1.19.11 first." in up(site, succeeds=False)
    site.set(cilium=CLUSTER["cilium"] | {"values": VALUES | {"debug": {"enabled": "very"}}})

    said = up(site, succeeds=False)

    assert "Nothing was uninstalled" in said and "debug" in said
    site.set(cilium=CLUSTER["cilium"])
    up(site)
    assert agent_pods(site) == before
    site.assert_no_changes()


def test_up_fails_when_cilium_is_given_the_public_link_behind_its_back(site):
    spec = {"valuesContent": "devices: k3mesh eth0\nnodePort: {directRoutingDevice: k3mesh}"}
    metadata = {"name": "cilium", "namespace": "kube-system"}
    site.apply({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChartConfig", "metadata": metadata, "spec": spec})
    site.reconcile()

    said = up(site, succeeds=False)
    # A starting agent can starve an emulated server's API for over a minute.
    if "No server answered" in said:
        until(lambda: site.kubectl("-n", "kube-system", "rollout", "status", "ds/cilium"), SECONDS, "the agents", 10)
        said = up(site, succeeds=False)

    assert "NodePorts are open outside the mesh" in said
    # The pod is on the other node. What stays on a node still goes through nftables.
    assert site.is_open(None, NODES["server-1"], NODE_PORT)


def test_destroy_leaves_no_trace_of_it(site):
    assert site.out("agent-1", "grep -c ' bpf_prog_.*_cil_' /proc/kallsyms") != "0"
    site.destroy()

    def is_as_before():
        assert {name: site.out(name, TRACES) for name in NODES} == json.loads(
            (site.lab.folder / "before.json").read_text()
        )
        return True

    # The kernel frees programs in its own time.
    until(is_as_before, 60, "the hosts to be as they were")
    assert not site.is_open(None, NODES["server-1"], NODE_PORT)
