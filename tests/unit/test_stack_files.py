"""Stack files as they lie on disk, and `k3mesh plan`."""

import json
import tracemalloc

import pytest
import yaml
from hypothesis import given, strategies as st
from typer.testing import CliRunner

from k3mesh.cli.main import app
from k3mesh.plan import plan_settings
from k3mesh.spec import Refusal
from tests.unit.layouts import HETZNER, ROOT, SEGMENT, STACKS, edited, hosts, plan_file, seeded


def stack_text(written, key="k3mesh:cluster"):
    return yaml.safe_dump({"config": {key: written}})


def chain(step, length):
    return "environment:\n- &a0 {k: v}\n" + "".join(
        f"- &a{n + 1} {step.replace('@', f'*a{n}')}\n" for n in range(length)
    )


CLEAN = stack_text(SEGMENT)
SAME_FILES = {
    "Windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "no namespace": stack_text(SEGMENT, "cluster"),
    "JSON text": stack_text(json.dumps(SEGMENT)),
    "beside secrets": CLEAN + "  hcloud:token: {secure: abc}\n  k3mesh:serverToken: {secure: abc}\nencryptionsalt: v1",
    "merge": CLEAN.replace("role: agent", "<<: {role: server}\n        role: agent"),
    "merges of merges": chain("{<<: [@, @]}", 4) + CLEAN,
    "a key for anchors": "defaults:\n  agent: &a {role: agent}\n" + CLEAN.replace("role: agent", "<<: *a"),
    "an extension key": "x-notes: none yet\n" + CLEAN,
    "an anchor defined again": "a: &r server\nb: &r agent\n" + CLEAN.replace("role: agent", "role: *r"),
    "the first merge wins": CLEAN.replace("role: agent", "<<: [{role: agent}, {role: server}]"),
    "document markers": f"---\n{CLEAN}---\n# The end.\n",
    "an end marker": f"{CLEAN}...\n",
}
BAD_FILES = {
    "empty": ("", "config.k3mesh:cluster: is missing"),
    "tab": ("config:\n\ta: b", "Line 2 is indented with a tab"),
    "fenced": (f"```yaml\n{CLEAN}```", "Line 1 is a Markdown fence"),
    "unclosed": ("config:\n  a: [b\n  c: d", "line 3: is not valid YAML"),
    "pasted": ("config:\n  a:\N{NO-BREAK SPACE}b\n  c: d", "Line 2 has a no-break space"),
    "not text": (b"\xff\x00\xfe", "Save it as UTF-8"),
    "repeated host": (CLEAN.replace("agent-2:", "agent-1:"), "pools.agent.hosts.agent-1: is a duplicate, on lines"),
    "lost indentation": (CLEAN + "pools: {}", "pools: is not a key of a stack file"),
    "unknown key": (CLEAN + "  k3mesh:sshPrivatKey: x", "Did you mean sshPrivateKey?"),
    "two clusters": (CLEAN + "  cluster: {}", "both with and without"),
    "huge": ("#" * 1_000_001, "larger than"),
    "deep": ("[" * 60 + "]" * 60, "nests deeper"),
    "deep by aliases": (chain("{k: @}", 2000) + "config: *a2000", "Remove the aliases"),
    "multiplying aliases": (chain("[@, @, @, @, @]", 10) + "config: {cluster: {k3s: *a10}}", "Remove the aliases"),
    "aliases as a key": (chain("[@, @]", 2) + "? *a2\n: 1", "is not valid YAML"),
    "no anchor": ("config: *a", "Define &a above it"),
    "merging a word": ("config: {<<: a}", "merges what is not a mapping"),
    "a second document": (CLEAN + "---\nconfig: {}", "starts a second document"),
    "one key typed two ways": (CLEAN.replace("agent-1:", "8:").replace("agent-2:", "010:"), "is a duplicate"),
    "a secret inside": (CLEAN.replace("name: prod", "name: {secure: abc}"), "holds a secret value"),
    "a secret as a number": (CLEAN + "  k3mesh:s3AccessKey: 0123", "k3mesh:s3AccessKey: is read as a number"),
    "a loop": ("config: {cluster: &a {pools: *a}}", "Remove the aliases"),
    **{f"tag {tag}": (f"config: !!{tag} ''", "line 1: has a YAML tag") for tag in ("bool", "int", "timestamp")},
}

BOMBS = {
    "merges of merges": chain("{<<: [@, @]}", 60),
    "a chain of merges": "a0: &a0 {k: v}\n"
    + "".join(f"a{n + 1}: &a{n + 1} {{<<: *a{n}, k{n}: v}}\n" for n in range(20000)),
    "one long string": f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 40_000}]\n",
    "one long key": f"a: &a {'x' * 500_000}\nb: [{'{*a : 1}, ' * 40_000}]\n",
}


def run_plan(tmp_path, text, *options):
    (tmp_path / "Pulumi.test.yaml").write_text(text)
    return CliRunner().invoke(app, ["plan", str(tmp_path / "Pulumi.test.yaml"), *options])


UNUSUAL = {
    # Its office serves the ingress too, as it did when it was released.
    "hybrid": (3, 2, ["ingress.pools"]),
    "single": (1, 1, ["A single server"]),
    "three": (3, 3, []),
    "hetzner-three": (3, 3, ["The servers move the floating IP, so the Hetzner token is on machines that run pods"]),
}


@pytest.mark.parametrize("stack", STACKS, ids=lambda path: path.name)
def test_every_example_plans_its_servers_and_balancers(stack):
    plan = plan_file(stack.read_bytes())
    warnings = [warning.partition(":")[0] for warning in plan.warnings if "relay" not in warning]
    found = len(plan.k3s.named("server")), len(plan.balancers.balancers), warnings
    assert found == UNUSUAL.get(stack.name.split(".")[1], (3, 2, []))


def test_the_hetzner_example_is_short():
    assert len((ROOT / "stacks/Pulumi.hetzner.yaml").read_text().splitlines()) <= 12


@pytest.mark.parametrize("text", SAME_FILES.values(), ids=SAME_FILES)
def test_another_form_of_the_file_gives_the_same_plan(text):
    assert plan_file(text) == plan_settings(SEGMENT)


def test_what_only_yaml_1_1_takes_for_a_number_or_boolean_is_text():
    text = CLEAN.replace("role: agent", "labels: {country: no}\n        role: agent")
    plan = plan_file(text.replace("192.0.2.31", "[192.0.2.31, 2001:1:2:3:4:5:6:7]"))
    assert plan.k3s.nodes["agent-1"].labels == {"country": "no"}
    assert plan.mesh.members["agent-1"].addresses[1] == "2001:1:2:3:4:5:6:7"


@pytest.mark.parametrize("text", BOMBS.values(), ids=BOMBS)
def test_aliases_that_multiply_are_refused_before_they_are_written_out(text):
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match="Remove the aliases"):
            plan_file(text + CLEAN)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("text", "words"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_refused(text, words):
    with pytest.raises(Refusal) as refused:
        plan_file(text)
    assert words in str(refused.value)


@seeded(100)
@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text("\n\t -?:,[]{}#&*!|>'\"%@<=~.a0\\", max_size=5))
def test_a_slip_of_the_hand_is_planned_or_refused(start, length, typed):
    try:
        assert plan_file(CLEAN[:start] + typed + CLEAN[start + length :]).k3s.named("server")
    except Refusal as refusal:
        assert refusal.problems


def test_plan_prints_json(tmp_path):
    office = hosts(
        "agent",
        nuc_1={"address": "192.168.1.20", "user": "ops", "site": "office", "nat": True},
        arm_1={"address": "198.51.100.20", "user": "ubuntu"},
        six_1="2001:db8:5::20",
    )
    written = edited(HETZNER, {"pools.office": office, "endpoint.dnsNames": ["k8s.example.com"]})
    result = run_plan(tmp_path, stack_text(written), "--json")
    assert result.exit_code == 0
    printed = json.loads(result.stdout)
    nodes = printed["nodes"]
    balancers = [nodes[name]["meshAddress"] for name in ("lb-1", "lb-2")]
    assert set(printed) >= {"joinAddress", "sans", "warnings", "nodes"}
    assert printed["joinAddress"] == "https://<floating-ip>:6443"
    assert printed["sans"] == ["<floating-ip>", "k8s.example.com", *balancers]
    assert set(nodes["web-1"]) >= {"role", "meshAddress", "joinUrls", "peers"}
    assert nodes["arm-1"]["joinUrls"] == nodes["web-1"]["joinUrls"] == ["https://<floating-ip>:6443"]
    assert nodes["six-1"]["joinUrls"] == nodes["nuc-1"]["joinUrls"] == [f"https://{ip}:6443" for ip in balancers]
    relayed = {peer: hop for peer, hop in nodes["six-1"]["peers"].items() if hop != "direct"}
    assert set(relayed) == {"arm-1", "nuc-1"}
    assert set(relayed.values()) <= {"lb-1", "lb-2"}


def test_plan_prints_a_table_and_the_warnings(tmp_path):
    result = run_plan(tmp_path, stack_text(edited(HETZNER, {"pools.lb.count": 1})))
    assert result.exit_code == 0
    assert "server-3" in result.stdout
    assert "Warning: A single balancer" in result.stdout


def test_plan_exits_2_with_every_problem(tmp_path):
    result = run_plan(tmp_path, stack_text(edited(SEGMENT, {"name": "a b", "k3s.server": "x"})), "--json")
    assert result.exit_code == 2
    assert [problem["path"] for problem in json.loads(result.stdout)["problems"]] == ["name", "k3s.server"]
    assert "has 2 problems:\n  - name: " in result.stderr


def test_plan_exits_2_without_a_file(tmp_path):
    for path in (tmp_path, tmp_path / "absent.yaml"):
        result = CliRunner().invoke(app, ["plan", str(path)])
        assert result.exit_code == 2
        assert f"{path}: cannot be read" in result.stderr
