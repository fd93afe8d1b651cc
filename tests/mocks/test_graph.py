"""The resources, their order and options, and which of them an edit runs again."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pulumi
import pulumi_kubernetes as k8s
import pytest
from pulumi_command import local

import k3mesh
from k3mesh import Cluster, ClusterSpec, Host, Pool
from k3mesh.phases.procedure import PROCEDURE
from k3mesh.plan import plan_settings
from k3mesh.render import firewall, haproxy, k3s, wireguard
from k3mesh.testing import UNKNOWN
from k3mesh.testing.answers import CA_HASH, GENERATED, KUBECONFIG
from tests.mocks.engine import COMMAND, name_in, run, up
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, edited

# Names, types and parents make up the URNs in users' state. Changing one replaces the resource.
FIRST_RELEASE = {
    ("k3mesh-test", "k3mesh:index:Cluster"): "k3mesh",
    ("k3mesh", "k3mesh:index:Mesh"): "k3mesh-mesh",
    ("k3mesh", "k3mesh:index:BalancerPair"): "k3mesh-balancers",
    ("k3mesh", "k3mesh:index:K3sServers"): "k3mesh-servers",
    ("k3mesh", "k3mesh:index:K3sAgents"): "k3mesh-agents",
    ("k3mesh", COMMAND): "k3mesh-record k3mesh-retire k3mesh-secrets k3mesh-verify",
    ("k3mesh-mesh", COMMAND): "k3mesh-mesh-cleanup k3mesh-mesh-connect k3mesh-mesh-preflight",
    ("k3mesh-balancers", COMMAND): "k3mesh-balancers-balance",
    ("k3mesh-servers", COMMAND): "k3mesh-servers-credentials k3mesh-servers-found k3mesh-servers-servers",
    ("k3mesh-agents", COMMAND): "k3mesh-agents-agents k3mesh-agents-labels",
}
ADDED_SINCE = {
    ("k3mesh", COMMAND): "k3mesh-handover k3mesh-resolve k3mesh-revoke",
    ("k3mesh", "pulumi:providers:kubernetes"): "k3mesh-addons",
    ("k3mesh", "kubernetes:apps/v1:DeploymentPatch"): "k3mesh-dns",
    ("k3mesh", "k3mesh:index:Ingress"): "k3mesh-ingress",
    ("k3mesh-ingress", COMMAND): "k3mesh-ingress-answer",
    ("k3mesh-ingress", "kubernetes:helm.cattle.io/v1:HelmChartConfig"): "k3mesh-ingress-traefik",
}
STORED_AT_HETZNER = {
    ("k3mesh", "k3mesh:index:HetznerMachines"): "k3mesh-hetzner",
    **{
        ("k3mesh-hetzner", kind): " ".join(f"k3mesh-hetzner-{name}" for name in names.split())
        for kind, names in {
            "pulumi:providers:hcloud": "provider",
            "hcloud:index/sshKey:SshKey": "key",
            "hcloud:index/firewall:Firewall": "firewall-balancers firewall-nodes",
            "hcloud:index/floatingIp:FloatingIp": "floating-ipv4",
            "hcloud:index/placementGroup:PlacementGroup": "group-lb-1 group-server-1 group-web-1",
            "hcloud:index/server:Server": "vm-lb-1 vm-lb-2 vm-server-1 vm-server-2 vm-server-3 vm-web-1 vm-web-2",
        }.items()
    },
}
VMS = ("lb-1", "lb-2", "server-1", "server-2", "server-3", "web-1", "web-2")
ADDED_AT_HETZNER = {
    ("k3mesh-hetzner", COMMAND): "k3mesh-hetzner-made",
    ("k3mesh-hetzner", "hcloud:index/firewall:Firewall"): "k3mesh-hetzner-firewall-joining",
    ("k3mesh", COMMAND): " ".join(["k3mesh-resize", *(f"k3mesh-{node}-guard" for node in VMS)]),
}
STORED_WITH_CHARTS = {
    ("k3mesh", "k3mesh:index:Rancher"): "k3mesh-rancher",
    ("k3mesh", "k3mesh:index:HetznerVolumes"): "k3mesh-volumes",
    **{
        (f"k3mesh-{parent}", kind): " ".join(f"k3mesh-{parent}-{name}" for name in names.split())
        for parent, kind, names in (
            ("rancher", COMMAND, "cert-manager-claim cert-manager-install claim install"),
            ("rancher", "kubernetes:core/v1:Secret", "cert-manager-values values"),
            ("rancher", "kubernetes:helm.cattle.io/v1:HelmChart", "cert-manager-chart chart"),
            ("volumes", COMMAND, "claim install"),
            ("volumes", "kubernetes:core/v1:Secret", "token values"),
            ("volumes", "kubernetes:helm.cattle.io/v1:HelmChart", "chart"),
        )
    },
}
ORDER = "secrets preflight cleanup connect found servers credentials agents labels retire verify resolve answer"
REPEATING = {"handover", "connect", "balance", "servers", "agents", "labels", "retire", "verify", "answer", "resolve"}
LAST = {"labels", "retire", "verify", "answer", "resolve"}
K3S = {"servers", "credentials", "agents"}
EDITS = {
    "nothing": ({}, set()),
    "a label": ({"pools.server.labels.tier": "a", "pools.agent.labels.tier": "b"}, LAST),
    "an agent's flag": ({"pools.agent.k3s.debug": True}, {"agents", *LAST}),
    "the version": ({"version": "v1.36.3+k3s1"}, K3S | LAST),
    "a DNS name": ({"endpoint.dnsNames": "k8s.example.com"}, K3S | LAST),
    "adminCidrs": ({"adminCidrs": "203.0.113.7"}, {"preflight", "connect", *LAST - {"labels"}}),
    "an agent less": ({"pools.agent.hosts.agent-2": REMOVED}, {"preflight", "connect", "balance", "agents", *LAST}),
    "reconcile": ({"reconcile": 1}, {"preflight", "credentials", *REPEATING - {"handover"}}),
}


def graph(done):
    return {(name_in(resource.request.parent), resource.type, resource.name) for resource in done.resources}


def pinned(*tables):
    return {(*place, name) for table in tables for place, names in table.items() for name in names.split()}


def test_names_and_types_stay(segment, hetzner):
    assert graph(segment) == pinned(FIRST_RELEASE, ADDED_SINCE)
    assert graph(hetzner) == pinned(FIRST_RELEASE, ADDED_SINCE, STORED_AT_HETZNER, ADDED_AT_HETZNER)
    with_charts = up(HETZNER | {"rancher": "rancher.example.com", "hetznerVolumes": True})
    assert graph(with_charts) == graph(hetzner) | pinned(STORED_WITH_CHARTS)


def test_each_vm_has_a_guard_that_goes_first_and_that_only_a_destroy_skips(hetzner):
    for node in VMS:
        guard = hetzner.resource(f"k3mesh-{node}-guard")
        assert f"k3mesh-hetzner-vm-{node}" in map(name_in, guard.request.propertyDependencies["triggers"].urns)
        assert (guard.inputs["delete"], name_in(guard.request.deletedWith)) == ("guard", "k3mesh")


def test_each_phase_waits_for_the_one_before(segment):
    for earlier, later in (*pairwise(ORDER.split()), *pairwise(("handover", "connect", "balance", "servers"))):
        assert segment.phases[earlier].request.name in segment.waits_for(segment.phases[later]), later
    assert "k3mesh-servers-servers" not in segment.waits_for(segment.phases["record"])


def test_the_first_server_waits_for_the_balancers_only_if_it_is_one(segment):
    three = up(edited(SEGMENT, {"pools.lb": REMOVED}))
    assert "k3mesh-balancers-balance" in three.waits_for(three.phases["found"])
    assert "k3mesh-balancers-balance" not in segment.waits_for(segment.phases["found"])


def test_phases_wait_for_every_vm_without_listing_any(hetzner):
    machines = {*hetzner.of_type("hcloud:index/server:Server"), "k3mesh-hetzner-floating-ipv4"}
    assert hetzner.waits_for(hetzner.phases["preflight"]) >= machines
    assert not machines & set(map(name_in, hetzner.phases["verify"].request.dependencies))


def test_options(segment):
    phases = segment.phases
    assert {name for name, phase in phases.items() if phase.request.deleteBeforeReplace} == REPEATING
    assert {name for name, phase in phases.items() if "triggers" in phase.inputs} == REPEATING
    assert {name for name, phase in phases.items() if "delete" in phase.inputs} == {"cleanup"}
    assert {name for name, phase in phases.items() if "create" not in phase.inputs} == {"cleanup", "record", "revoke"}
    assert {name for name, phase in phases.items() if phase.request.ignoreChanges} == {"secrets", "found"}
    for name in ("secrets", "found"):
        assert set(phases[name].request.ignoreChanges) >= set(phases[name].inputs)


@pytest.mark.parametrize(("changes", "expected"), EDITS.values(), ids=EDITS)
def test_an_edit_runs_only_the_phases_that_it_concerns(segment, changes, expected):
    after = up(edited(SEGMENT, changes)).phases
    runs = {
        name: phase for name, phase in after.items() if "create" in phase.inputs and not phase.request.ignoreChanges
    }
    assert {name for name, phase in runs.items() if phase.inputs != segment.phases[name].inputs} == expected
    # An update in place would leave a failed run unmarked.
    for name in expected & REPEATING:
        assert after[name].inputs["triggers"] != segment.phases[name].inputs["triggers"]


@pytest.mark.parametrize(
    ("module", "constant", "phase", "hosts"),
    [
        (firewall, "_UNIT", "connect", 7),
        (wireguard, "HEADER", "connect", 0),
        (haproxy, "_PREAMBLE", "balance", 2),
        (k3s, "_SERVER_GUARDS", "servers", 3),
    ],
)
def test_a_file_that_a_newer_k3mesh_renders_differently_runs_its_phase(
    segment, monkeypatch, module, constant, phase, hosts
):
    monkeypatch.setattr(module, constant, f"{getattr(module, constant)}# new\n")
    before, after = (
        {name: one.inputs.get("triggers") for name, one in done.phases.items()} for done in (segment, up(SEGMENT))
    )
    assert [name for name in ("connect", "balance", "servers", "agents") if before[name] != after[name]] == [phase]
    assert len(before[phase][0].items() - after[phase][0].items()) == hosts


def test_a_preview_can_name_the_host_that_changes(segment):
    before = segment.phases["connect"].inputs["triggers"][0]
    after = up(edited(SEGMENT, {"pools.agent.hosts.agent-2.generation": 1})).phases["connect"].inputs["triggers"][0]
    assert [name for name in before if before[name] != after[name]] == ["agent-2"]


def test_outputs(segment):
    outputs = dict(segment.outputs)
    nodes = outputs.pop("nodes")
    assert len(nodes) == 7
    assert nodes["lb-1"] == {"role": "balancer", "pool": "lb", "address": "192.0.2.11", "meshAddress": "10.44.31.166"}
    assert outputs == {
        "joinAddress": "https://192.0.2.100:6443",
        "sans": ["192.0.2.100", "10.44.31.166", "10.44.31.167"],
        "floatingIp": "192.0.2.100",
        "kubeconfig": KUBECONFIG,
        "serverToken": f"K10{CA_HASH}::server:{GENERATED['server_password']}",
        "agentToken": f"K10{CA_HASH}::node:{GENERATED['agent_password']}",
    }


def test_whatever_uses_the_kubeconfig_waits_for_verify():
    def program():
        local.Command("user", stdin=Cluster("k3mesh", SEGMENT).kubeconfig)

    done = run(program)
    assert "k3mesh-verify" in done.waits_for(done.registered["user"])


@pytest.mark.parametrize(("days_left", "warnings"), [((60, 60), 0), ((59, 365), 1), ((365, -1), 1)])
def test_expiry_is_announced_60_days_ahead(days_left, warnings):
    nodes, admin = (str(datetime.now(UTC) + timedelta(days=days, hours=1)) for days in days_left)
    outputs = {"k3mesh-verify": {"first_expiry": nodes}, "k3mesh-servers-credentials": {"expires": admin}}
    said = up(SEGMENT, outputs=outputs).warnings
    assert ["Change reconcile to renew" in text for text in said] == [True] * warnings


def test_the_plans_warnings_are_shown():
    (warning,) = up(edited(SEGMENT, {"pools.lb.hosts.lb-2": REMOVED})).warnings
    assert warning.startswith("A single balancer")


def test_a_first_preview_names_every_resource(hetzner):
    previewed = up(HETZNER, preview=True)
    assert graph(previewed) == graph(hetzner)
    assert previewed.outputs["joinAddress"] == UNKNOWN


def with_foreign_vm(address):
    def program():
        vm = local.Command("vm", dir=address)
        pools = SEGMENT["pools"] | {"own": Pool(role="agent", hosts={"own": Host(address=vm.dir, generation=vm.id)})}
        return Cluster("k3mesh", ClusterSpec(**SEGMENT | {"pools": pools})).outputs()

    return program


def test_a_host_may_be_another_resources_output():
    previewed, done = run(with_foreign_vm("192.0.2.77"), preview=True), run(with_foreign_vm("192.0.2.77"))
    assert graph(previewed) == graph(done)
    assert previewed.outputs["nodes"] == UNKNOWN
    assert done.outputs["nodes"]["own"]["address"] == "192.0.2.77"
    assert "vm" in done.waits_for(done.phases["preflight"])


@pytest.mark.parametrize(("address", "words"), [("a b c", "own.address: must be one"), ("192.0.2.100", "own address")])
def test_an_output_is_checked_once_it_is_known(address, words):
    with pytest.raises(pulumi.RunError, match=words):
        run(with_foreign_vm(address))


def test_providers_wait_for_verify_but_take_no_input_from_a_phase_that_is_replaced():
    def program():
        k8s.core.v1.Namespace("mine", opts=Cluster("k3mesh", SEGMENT).resource_options)

    done = run(program)
    replaced = {phase.request.name for phase in done.phases.values() if phase.request.deleteBeforeReplace}
    for provider in (done.resource("k3mesh-addons"), done.resource("k3mesh-kubernetes")):
        fed_by = {name_in(urn) for listed in provider.request.propertyDependencies.values() for urn in listed.urns}
        assert "k3mesh-servers-credentials" in fed_by
        assert not fed_by & replaced
        assert "k3mesh-verify" in done.waits_for(provider)
        assert provider.visible_inputs["kubeconfig"] != KUBECONFIG
    assert name_in(done.resource("mine").request.deletedWith) == "k3mesh"


def test_no_phase_waits_for_one_that_the_procedure_lists_after_it():
    done = up(HETZNER | {"rancher": "rancher.example.com"})
    order = [phase.name for phase in PROCEDURE]
    running = {one.name: order.index(one.phase) for one in done.resources if one.phase and "create" in one.inputs}
    assert len(set(running.values())) == 17
    for name, place in running.items():
        assert {other for other in done.waits_for(done.resource(name)) if running.get(other, 0) > place} == set(), name


def test_components_still_take_a_plan_and_secrets_made_by_hand():
    """As programs did before there was ClusterBase, with these imports."""
    from k3mesh.phases.jobs import Keyring, Tokens

    def program():
        plan, keyring = plan_settings(SEGMENT), Keyring(owner="owner", seed="seed", vm_key="")
        mesh = k3mesh.Mesh("net", k3mesh.MeshArgs(plan.mesh, keyring))
        pair = k3mesh.BalancerPair("front", k3mesh.BalancerPairArgs(mesh, plan.balancers))
        tokens = Tokens(server_password="server", agent_password="agent")
        k3mesh.K3sServers("k3s", k3mesh.K3sServersArgs(mesh, pair, plan.k3s, tokens))

    assert run(program).node("server-2").k3s["agent-token"] == "agent"
