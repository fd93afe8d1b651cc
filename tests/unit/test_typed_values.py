"""An unquoted value means what was typed or is refused, alike in `k3mesh plan` and under the real Pulumi CLI."""

import json
import os
import sys

import pytest

from k3mesh.plan import plan_settings
from k3mesh.spec import Refusal
from k3mesh.spec.document import parse
from k3mesh.spec.unquoted import restored
from tests.lab.shell import call, write
from tests.lab.toolchain import programs
from tests.unit.layouts import HETZNER, plan_file

QUOTES = "put it in quotes"
# Typed at this key path; then what it must mean, or the words that refuse it.
LABEL, MTU, VALUES = "pools.web.labels.a", "network.mtu", "ingress.values"
KUBELET, ARGUMENTS = "k3s.kubelet-arg", f"{VALUES}.additionalArguments"
KEPT = [
    *((LABEL, word, word) for word in ("7", "no", "y", "1.2.3", "1e999", "9223372036854775807", "2026-13-01")),
    *((LABEL, f'"{word}"', word) for word in ("010", "0x10de", "1.10", "2026-01-02", "12345678901234567890")),
    (LABEL, "True", "true"),
    (LABEL, "!!str 010", "010"),
    ("pools.web.labels", "{12345678901234567890: a, 1.5: b}", {"12345678901234567890": "a", "1.5": "b"}),
    ("pools.web.labels", "[a=b,c=d]", {"a": "b", "c": "d"}),
    ("pools.web.labels", "{a: b,c: e, d}", {"a": "b", "c": "e", "d": ""}),
    *((MTU, word, 1400) for word in ("1_400", "1400.0", "+1400", "0x578", "1.4e3")),
    *(("pools.web.count", word, int(word)) for word in ("03", "08", "018")),
    ("endpoint.ipv6", "yes", True),
    (KUBELET, '["system-reserved=cpu=500m,memory=1Gi"]', ["system-reserved=cpu=500m,memory=1Gi"]),
    (KUBELET, "[max-pods=200,v=2]", ["max-pods=200", "v=2"]),
    (KUBELET, "[system-reserved=cpu=500m, max-pods=200]", ["system-reserved=cpu=500m", "max-pods=200"]),
    (ARGUMENTS, "[--log.level=INFO,--accesslog]", ["--log.level=INFO", "--accesslog"]),
    (f"{VALUES}.a.args", "[--level=2, file]", ["--level=2", "file"]),
    (f"{VALUES}.a", '["no", "y", "1e3", true, ~, 7, 1.5]', ["no", "y", "1e3", True, None, 7, 1.5]),
    (f"{VALUES}.a", "[1.0, 0.50, 1_000, 1e3, 9007199254740992]", [1, 0.5, 1000, 1000, 2**53]),
    (f"{VALUES}.a", "{defaultMode: 0644, on: 1, 80: 2}", {"defaultMode": 0o644, "on": 1, "80": 2}),
    (f"{VALUES}.podLabels.country", "no", "no"),
]
REFUSED = [
    *((LABEL, word, QUOTES) for word in ("010", "08", "0x10de", "1_0", "1e3", "1.0", "1.10", "12345678901234567890")),
    *((path, "2026-01-02", QUOTES) for path in (LABEL, "offline", f"{VALUES}.a")),
    *((path, "'2026-01-02 00:00:00 +0000 UTC'", QUOTES) for path in (LABEL, f"{VALUES}.a")),
    ("backups.s3.bucket", "2026-01-02T03:04:05.50+02:00", QUOTES),
    *(("pools.web.labels", words, QUOTES) for words in ("{010: a}", "{1e6: a}", "{True: a}", "{zones: a,b}")),
    ("pools.web.count", "010", "010 is read as 8"),
    ("version", "1.30", "'1.30' is not a k3s release"),
    (KUBELET, "[system-reserved=cpu=500m,memory=1Gi]", "system-reserved=cpu=500m,memory=1gi is split at the comma"),
    (KUBELET, "[system-reserved=cpu=500m, memory=1Gi]", QUOTES),
    (KUBELET, "[eviction-hard=memory.available<5%,nodefs.available<10%]", QUOTES),
    ("k3s.kube-apiserver-arg", "[enable-admission-plugins=NodeRestriction, AlwaysPullImages]", QUOTES),
    ("k3s.kube-apiserver-arg", "[api-audiences=k3s,vault]", QUOTES),
    (ARGUMENTS, "[--entryPoints.web.forwardedHeaders.trustedIPs=10.0.0.0/8, 192.168.0.0/16]", QUOTES),
    *((f"{VALUES}.a.enabled", word, QUOTES) for word in ("no", "Yes", "off", "y")),
    *((f"{VALUES}.a.enabled", word, "write false") for word in ('"no"', '"false"')),
    *((f"{VALUES}.a", word, QUOTES) for word in ("010", "08", "0x10de", "1.10", "1234e5", "9007199254740993")),
    *((f"{VALUES}.a", words, QUOTES) for words in ("{010: a}", "{ports: 80,443}")),
    *((f"{VALUES}.{key}", "3.0", QUOTES) for key in ("image.tag", "podLabels.a")),
]
PROGRAM = """
import json, pathlib, pulumi
from k3mesh import read_stack_config

def outcome(namespace):
    try:
        return read_stack_config(namespace)[0].model_dump_json()
    except pulumi.RunError as error:
        return str(error)

pathlib.Path("outcomes.json").write_text(json.dumps([outcome(f"case{{n}}") for n in range({count})]))
"""


def cluster_text(path, typed):
    """One entry of `config`, without its key."""
    lines, place = [], HETZNER
    for depth, step in enumerate(path.split("."), 2):
        lines += [f"{'  ' * depth}{key}: {json.dumps(value)}" for key, value in place.items() if key != step]
        lines.append(f"{'  ' * depth}{step}:")
        place = place.get(step, {})
    return "\n" + "\n".join(lines) + f" {typed}\n"


def planned(path, typed):
    return plan_file("config:\n  k3mesh:cluster:" + cluster_text(path, typed))


def outcome(path, typed):
    try:
        return planned(path, typed).spec.model_dump_json()
    except Refusal as refusal:
        return str(refusal)


@pytest.mark.parametrize(("path", "typed", "meant"), KEPT)
def test_it_means_what_was_typed(path, typed, meant):
    value = planned(path, typed).spec.model_dump(mode="json", by_alias=True)
    for step in path.split("."):
        value = value[step]
    assert value == meant


@pytest.mark.parametrize(("path", "typed", "words"), REFUSED)
def test_it_is_refused_once_at_its_key(path, typed, words):
    with pytest.raises(Refusal) as refused:
        planned(path, typed)
    (problem,) = refused.value.problems
    assert problem.path.startswith(path)
    assert words.lower() in problem.text.lower()


@pytest.mark.parametrize(("typed", "deployed"), [("010", "8"), ("2026-01-02", "2026-01-02 00:00:00 +0000 UTC")])
def test_a_generation_stays_what_pulumi_has_always_made_of_it(typed, deployed):
    plan = planned("pools.own", f"{{role: agent, hosts: {{a: {{address: 198.51.100.20, generation: {typed}}}}}}}")
    assert plan.spec.pools["own"].hosts["a"].generation == deployed


def test_a_value_from_elsewhere_overrides_the_files():
    typed = parse(cluster_text("pools.web.labels", "{a: 010, b: 010}").encode()).value
    received = json.loads(json.dumps(typed).replace('"b": 8', '"b": 9, "c": 8'))
    with pytest.raises(Refusal) as refused:
        plan_settings(restored(received, typed))
    assert [problem.path for problem in refused.value.problems] == [LABEL]


@pytest.mark.engine
def test_up_and_plan_agree(tmp_path):
    """Each case is a namespace of one stack file, so that the CLI runs once."""
    cases = [(path, typed) for path, typed, _ in (*KEPT, *REFUSED)]
    runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
    project = {"name": "k3mesh", "runtime": runtime, "stackConfigDir": "stacks", "main": "program/"}
    write(tmp_path / "Pulumi.yaml", json.dumps(project))
    write(tmp_path / "program/__main__.py", PROGRAM.format(count=len(cases)))
    environment = {
        "PATH": f"{programs.pulumi().parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "PULUMI_BACKEND_URL": tmp_path.as_uri(),
        "PULUMI_CONFIG_PASSPHRASE": "test",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
    }

    def pulumi(*words):
        offline = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec pulumi "$@"', "sh"]
        return call(*offline, *words, cwd=tmp_path, env=environment)

    file = tmp_path / "stacks/Pulumi.typed.yaml"
    write(file, "")
    pulumi("stack", "init", "typed")
    entries = "".join(f"  case{n}:cluster:{cluster_text(*case)}" for n, case in enumerate(cases))
    write(file, f"{file.read_text()}defaults: &a {{user: ops}}\nrancher: lost.example.com\nconfig:\n{entries}---\n")
    said = pulumi("up", "--yes", "--skip-preview").stdout
    outcomes = json.loads((tmp_path / "program/outcomes.json").read_text())
    for case, under_pulumi in zip(cases, outcomes, strict=True):
        assert _comparable(under_pulumi) == _comparable(outcome(*case)), case
    assert "rancher: is not a key of a stack file" in said
    assert "defaults" not in said


def _comparable(outcome):
    """Pulumi sorts keys."""
    return json.loads(outcome) if outcome.startswith("{") else outcome
