"""`cni: cilium`: as written, as refused, and as the real chart renders it."""

import pytest
import yaml

from k3mesh.plan import plan_settings
from k3mesh.plan.charts.cilium_versions import LINES, skip_fault
from k3mesh.plan.network.open_ports import MESH, open_ports
from k3mesh.plan.validation.cilium_keys import KEYS
from k3mesh.render.cilium import cilium_values
from k3mesh.render.desired import DesiredState
from k3mesh.render.haproxy import CONFIG
from tests.lab.shell import call
from tests.lab.toolchain import cilium_build, programs
from tests.unit.layouts import HETZNER, HETZNER_THREE, MOVED, SEGMENT, SINGLE, THEIRS, THREE, edited, problems_of
from tests.unit.made_up_facts import World

CILIUM = {"cni": "cilium"}


def planned(changes, layout=SEGMENT):
    return plan_settings(edited(layout | CILIUM, changes))


def values(changes, layout=SEGMENT):
    return cilium_values(planned(changes, layout).k3s.cilium)


def test_k3s_runs_nothing_that_cilium_replaces():
    flags = planned({}).k3s.nodes["server-1"].flags
    assert (flags["flannel-backend"], flags["disable-kube-proxy"], flags["disable-network-policy"]) == (
        "none",
        True,
        True,
    )


@pytest.mark.parametrize("layout", [SEGMENT, HETZNER, HETZNER_THREE, THREE, MOVED, SINGLE, THEIRS | {"ingress": False}])
def test_each_shape_works_with_it_and_warns_of_nothing_more(layout):
    assert planned({}, layout).warnings == plan_settings(layout).warnings
    assert values({}, layout)["operator"]["replicas"] == (1 if layout is SINGLE else 2)


def test_its_ports_answer_only_on_the_mesh():
    ports = {one.port: one.sources for one, hosts in open_ports(planned({})).items() if "agent-1" in hosts}
    assert {ports[port] for port in ("4240", "4244", "9962-9966", "8472")} == {(MESH,)}


def test_users_values_add_to_the_plans():
    own = {"operator": {"replicas": 3, "tolerations": [{"key": "gpu"}]}, "hubble": {"enabled": False}}
    merged = values({"cilium": {"Version": "v1.20.4", "values": own}})
    assert (merged["operator"]["replicas"], merged["hubble"], merged["devices"]) == (3, {"enabled": False}, "k3mesh")
    assert merged["operator"]["tolerations"] == [*values({})["operator"]["tolerations"], {"key": "gpu"}]
    assert "1.20.4" in merged["podAnnotations"].values()


def test_a_new_value_restarts_no_k3s():
    before, after = (planned(changes).k3s for changes in ({}, {"cilium.values": {"debug": {"enabled": True}}}))
    assert before != after
    assert before.narrowed("server", "agent") == after.narrowed("server", "agent")


def test_an_offline_node_does_not_stall_a_rollout():
    rollout = values({"offline": "agent-1", "maxUnavailable": 2})["updateStrategy"]["rollingUpdate"]
    assert rollout == {"maxUnavailable": 3}


@pytest.mark.parametrize(
    ("changes", "path", "fix"),
    [
        ({"cni": "flannel", "cilium": {"version": "1.20.5"}}, "cilium", "without cni: cilium"),
        ({"cilium.version": 1.2}, "cilium.version", "Pin one in full"),
        ({"cilium.version": "1.19.11"}, "cilium.version", "1.32 to 1.35, and not v1.36.2+k3s1. Set it to 1.20.5."),
        ({"cilium.version": "1.21.0"}, "cilium.version", "does not know"),
        ({"version": "v1.32.9+k3s1"}, "cilium.version", "Set it to 1.19.11 or 1.18.17."),
        ({"version": "v1.37.2+k3s1"}, "version", "Use a v1.36 release"),
        ({"cilium.values.MTU": 1300}, "cilium.values.MTU", "network.mtu"),
        ({"cilium.values.devices": "eth0"}, "cilium.values.devices", "would open"),
        ({"cilium.values.bpf.masquerade": True}, "cilium.values.bpf.masquerade", "would open"),
        ({"cilium.values.extraConfig.devices": "eth0"}, "cilium.values.extraConfig.devices", "would open"),
        ({"cilium.values.extraArgs": ["--devices=eth0"]}, "cilium.values.extraArgs", "--devices is owned"),
        ({"cilium.values.operator": None}, "cilium.values.operator", "is owned"),
        ({"cilium.values.ipam.mode": "kubernetes"}, "cilium.values.ipam.mode", "network.podCidr"),
        ({"cilium.values": {"hubble.enabled": True}}, "cilium.values.hubble.enabled", "Nest it"),
        ({"k3s.disable-kube-proxy": False}, "k3s.disable-kube-proxy", "what Cilium replaces"),
        ({"k3s.disable-helm-controller": True}, "cni", "Helm controller"),
        ({"k3s.egress-selector-mode": "pod"}, "k3s.egress-selector-mode", "Use agent or cluster"),
        ({"pools.server.taints": "dedicated=cp:NoSchedule"}, "pools.server.taints", "CriticalAddonsOnly"),
        ({"pools.server.taints": "node-role.kubernetes.io/control-plane:NoExecute"}, "pools.server.taints", "only"),
        ({"serviceLb": True}, "serviceLb", "only on the mesh"),
    ],
)
def test_what_cannot_work_is_refused_by_name(changes, path, fix):
    assert fix in problems_of(edited(SEGMENT | CILIUM, changes))[path]


def test_a_balancer_outside_the_mesh_is_refused_for_all_but_the_api():
    assert "ingress: false" in problems_of(THEIRS | CILIUM)["endpoint.address"]


@pytest.mark.parametrize("taint", ["CriticalAddonsOnly=true:NoExecute", "mine=yes:PreferNoSchedule"])
def test_a_taint_that_the_job_tolerates_is_taken(taint):
    assert planned({"pools.server.taints": taint}).k3s.cilium


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"cilium.values.huble.enabled": True}, "cilium.values.huble: is no value of the chart, which ignores it. Did"),
        ({"cilium.values.mtu": 1300}, "cilium.values.mtu: is no value"),
        ({"ingress": "unmanaged"}, "no LoadBalancer Service answers from outside"),
        ({"k3s.kube-proxy-arg": "v=2"}, "has no effect, since Cilium replaces kube-proxy"),
    ],
)
def test_what_would_be_ignored_is_warned_of(changes, warning):
    assert warning in "\n".join(planned(changes).warnings)


def test_a_minor_version_is_skipped_in_neither_direction():
    assert (
        skip_fault([], "1.20.5")
        is skip_fault(["1.19.7", "1.20.2"], "1.20.5")
        is skip_fault(["1.20.5"], "1.19.7")
        is None
    )
    assert "from 1.18.12. Go to 1.19.11 first" in skip_fault(["1.19.11", "1.18.12"], "1.20.5")
    assert "Go to 1.19.11 first" in skip_fault(["1.20.5"], "1.18.17")


@pytest.mark.parametrize(("layout", "binds"), [(THREE | CILIUM, True), (THREE, False), (SEGMENT | CILIUM, False)])
def test_haproxy_beside_cilium_connects_from_its_mesh_address(layout, binds):
    world = World(layout)
    name = world.job.online_balancers[-1]
    services = DesiredState(world.roster, balancers=world.job.balancers).services(name)
    text = next(file.content for service in services for file in service.files if file.path == CONFIG)
    assert (f"    source {world.address[name]}\n" in text.partition("frontend")[0]) == binds


@pytest.mark.full
@pytest.mark.parametrize("line", LINES.values(), ids=lambda line: line.latest)
def test_the_real_chart_takes_the_plans_values(line):
    network = {"podCidr": "10.60.0.0/16", "mtu": 1380}
    changes = {"version": "v1.33.13+k3s1", "cilium.version": line.latest, "network": network}
    ours, chart = values(changes | {"k3s.service-node-port-range": "20000-22000"}), cilium_build.chart(line.latest)

    text = call(programs.helm(), "template", "cilium", chart, "--values", "-", input=yaml.safe_dump(ours)).stdout

    objects = {(one["kind"], one["metadata"]["name"]): one for one in filter(None, yaml.safe_load_all(text))}
    config, agent = objects["ConfigMap", "cilium-config"]["data"], objects["DaemonSet", "cilium"]["spec"]["template"]
    wanted = {
        "devices": "k3mesh",
        "mtu": "1380",
        "cluster-pool-ipv4-cidr": "10.60.0.0/16",
        "node-port-range": "20000,22000",
        "kube-proxy-replacement": "true",
        "annotate-k8s-node": "true",
        "tunnel-protocol": "vxlan",
        "set-cilium-node-taints": None,
        "enable-bpf-masquerade": None,
    }
    assert {key: config.get(key) for key in wanted} == wanted
    assert {"name": "KUBERNETES_SERVICE_PORT", "value": "6444"} in agent["spec"]["containers"][0]["env"]
    assert "cilium.io/cilium-configmap-checksum" in agent["metadata"]["annotations"]
    assert {*ours, *yaml.safe_load((chart / "values.yaml").read_text())} <= KEYS
    supported = ", ".join(f"1.{minor}" for minor in line.minors)
    table = cilium_build.source(line.latest) / "Documentation/network/kubernetes/compatibility.rst"
    assert f"| {supported} |" in table.read_text()
