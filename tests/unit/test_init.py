"""`k3mesh init`."""

import ast
import json
import os
import pty
import shlex
import subprocess
import sys

import pytest
import yaml
from jsonschema import Draft7Validator
from typer.testing import CliRunner

from k3mesh.cli.main import app
from k3mesh.scaffold import source
from tests.unit.layouts import ROOT, plan_file

ADMIN = "--admin-cidr 198.51.100.7"
HETZNER = f"--kind hetzner {ADMIN}"
HYBRID = f"--kind hybrid {ADMIN} --agent nuc=ops@192.168.1.20:2222,[2001:db8::5]:22 --agent 198.51.100.20"
ONPREM = f"--kind onprem {ADMIN} --vip 192.0.2.100/24 --balancer 192.0.2.11 --server 'Ops@Big.example.com, 192.0.2.22'"
REFUSED = {
    "": ["--kind", "--admin-cidr"],
    f"--kind aws {ADMIN}": ["--kind"],
    "--kind onprem": ["--admin-cidr", "--server"],
    f"--kind onprem {ADMIN} --server 192.0.2.21,192.0.2.22": ["endpoint"],
    f"--kind onprem {ADMIN} --server 192.0.2.21 --balancer 192.0.2.11": ["endpoint.vip"],
    "--kind hetzner --admin-cidr ''": ["--admin-cidr"],
    f"{HETZNER} --vip 192.0.2.1 --agent 192.0.2.2": ["--vip", "--agent"],
    f"{HETZNER} --admin-cidr 10.1.2.3/8 --name ../x --k3s-version new": ["name", "version", "adminCidrs[1]"],
    f"{HETZNER} --source no-such.whl": ["--source"],
    f"{HYBRID} --agent nuc=192.168.1.21": ["--agent"],
    f"{ONPREM} --user 'a: b' --agent 192.0.2.100": [
        "pools.lb.user",
        "pools.server.user",
        "pools.agent.user",
        "endpoint.vip",
    ],
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(flags):
    result = CliRunner().invoke(app, ["init", "--json", *shlex.split(flags)])
    return result.exit_code, json.loads(result.stdout)


def planned(folder, name="prod"):
    return plan_file((folder / f"stacks/Pulumi.{name}.yaml").read_bytes())


@pytest.mark.parametrize("flags", [HETZNER, HYBRID, ONPREM, f"{HETZNER} --location ASH --name ' Prod'"])
def test_what_it_writes_passes_the_plan_and_its_own_schema(tmp_path, flags):
    status, said = init(flags)
    stack_file = tmp_path / said["stackFile"]
    assert status == 0
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()} == set(said["files"])
    assert plan_file(stack_file.read_bytes()).warnings == said["warnings"]
    schema_path = stack_file.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    Draft7Validator(json.loads((stack_file.parent / schema_path).read_text())).validate(
        yaml.safe_load(stack_file.read_text())
    )
    assert ("pulumi config set --secret hcloud:token" in said["next"]) == (flags != ONPREM)


def test_the_program_is_the_one_that_the_other_tests_run(tmp_path):
    init(HETZNER)
    assert ast.dump(ast.parse((tmp_path / "__main__.py").read_text())) == ast.dump(
        ast.parse((ROOT / "__main__.py").read_text())
    )
    assert (tmp_path / "requirements.txt").read_text() == f"k3mesh @ {ROOT.as_uri()}\n"


def test_hosts_get_their_names_logins_and_nat(tmp_path):
    init(f"{HYBRID} --user ubuntu")
    members = planned(tmp_path).mesh.members
    found = {
        name: (one.login.user, one.login.address, one.login.port, one.nat)
        for name, one in members.items()
        if one.role == "agent"
    }
    assert found == {
        "nuc": ("ops", "192.168.1.20", 2222, True),
        "agent-2": ("ubuntu", "2001:db8::5", 22, False),
        "agent-3": ("ubuntu", "198.51.100.20", None, False),
    }


@pytest.mark.parametrize("word", ["no", "null", "1e3", "0o17", "007", "2026-01-02", "2026-1-2"])
def test_a_word_that_looks_like_another_type_stays_text(tmp_path, word):
    init(f"{HYBRID} --name {word} --user {word} --agent {word}=198.51.100.21")
    text = (tmp_path / f"stacks/Pulumi.{word}.yaml").read_text()
    scalars = [event for event in yaml.parse(text) if getattr(event, "value", None) == word]
    assert [bool(event.style) for event in scalars] == [True] * 3
    assert planned(tmp_path, word).mesh.members[word].login.user == word


@pytest.mark.parametrize(("flags", "paths"), REFUSED.items())
def test_bad_answers_are_refused_and_nothing_is_written(tmp_path, flags, paths):
    status, said = init(f"new {flags}")
    assert (status, [problem["path"] for problem in said["problems"]]) == (2, paths)
    assert list(tmp_path.iterdir()) == []


def test_it_keeps_what_a_fresh_folder_holds_and_never_writes_twice(tmp_path):
    for folder in (".git", ".venv"):
        (tmp_path / folder).mkdir()
    (tmp_path / ".gitignore").write_text("mine\n")
    status, said = init(HETZNER)
    assert (status, (tmp_path / ".gitignore").read_text()) == (0, "mine\n")
    assert any(note.startswith(".gitignore was there") for note in said["notes"])
    assert said["next"][0] == "pulumi install"
    for place in (".", "Pulumi.yaml"):
        status, said = init(f"{place} {ONPREM}")
        assert (status, len(said["problems"])) == (2, 1)
    assert planned(tmp_path).hetzner


def test_the_printed_cd_works_for_any_folder(tmp_path):
    _, said = init(f"{HETZNER} -- '-my $HOME; x'")
    reached = subprocess.run(["sh", "-c", f"{said['next'][0]} && pwd"], capture_output=True, text=True, check=True)
    assert reached.stdout.strip() == said["folder"] == str(tmp_path / "-my $HOME; x")


def test_at_a_terminal_it_asks(tmp_path):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"onprem\n\n198.51.100.7\n192.0.2.11 192.0.2.12\n192.0.2.21\n\n192.0.2.100\n")
    command = [sys.executable, "-c", "from k3mesh.cli.main import app; app()", "init"]
    try:
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=60)
    finally:
        os.close(keyboard), os.close(terminal)
    assert done.returncode == 0, done.stderr
    assert "  pulumi stack init prod\n" in done.stdout
    assert list(planned(tmp_path).mesh.members) == ["lb-1", "lb-2", "server-1"]


GIT = {"vcs_info": {"vcs": "git", "commit_id": "c0ffee", "requested_revision": "main"}}
ORIGINS = [
    ({"url": "file:///a%20b/k3mesh-1-py3-none-any.whl", "archive_info": {}}, "file:///a%20b/k3mesh-1-py3-none-any.whl"),
    ({"url": "file:///src/k3mesh", **GIT}, "git+file:///src/k3mesh@c0ffee"),
    ({"url": "https://me:hush@example.com/k.git", **GIT}, "git+https://example.com/k.git@c0ffee"),
    (
        {"url": "https://hush@example.com/k.git", "subdirectory": "py", **GIT},
        "git+https://example.com/k.git@c0ffee#subdirectory=py",
    ),
    ({"url": "ssh://git:hush@example.com/k.git", **GIT}, "git+ssh://git@example.com/k.git@c0ffee"),
    ({"url": "https://example.com/k.whl?token=hush", "archive_info": {}}, "https://example.com/k.whl"),
]


@pytest.mark.parametrize(("recorded", "url"), ORIGINS)
def test_the_requirement_names_the_origin_without_credentials(recorded, url):
    line, notes = source.requirement(source.url_of(json.dumps(recorded)))
    assert line == f"k3mesh @ {url}\n"
    assert any("credentials" in note for note in notes) == ("hush" in recorded["url"])


def test_without_a_recorded_origin_it_asks_for_one(tmp_path, tmp_path_factory, monkeypatch):
    installed = tmp_path_factory.mktemp("site") / "k3mesh-0.1.0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: k3mesh\nVersion: 0.1.0\n")
    monkeypatch.syspath_prepend(installed.parent)
    assert [problem["path"] for problem in init(HETZNER)[1]["problems"]] == ["--source"]
    assert init(f"{HETZNER} --source git+https://example.com/k3mesh.git")[0] == 0
    assert (tmp_path / "requirements.txt").read_text() == "k3mesh @ git+https://example.com/k3mesh.git\n"


@pytest.mark.parametrize(("flags", "pool"), [(HETZNER, "web"), (HYBRID, "server"), (ONPREM, "server")])
def test_it_says_where_the_ingress_runs(tmp_path, flags, pool):
    init(flags)
    assert planned(tmp_path).spec.ingress.pools == (pool,)


SHAPES = {
    "--kind hetzner-three": (3, 3, "<floating-ip>"),
    "--kind hetzner-single --type cx33": (1, 1, "<floating-ip>"),
    "--kind onprem --server 192.0.2.21": (1, 1, "192.0.2.21"),
    "--kind onprem --server 192.0.2.21,192.0.2.22,192.0.2.23 --vip 192.0.2.100": (3, 3, "192.0.2.100"),
    "--kind onprem --server 192.0.2.21,192.0.2.22,192.0.2.23 --address k8s.example.com": (3, 0, "k8s.example.com"),
}


@pytest.mark.parametrize("flags", SHAPES)
def test_it_offers_the_shapes_without_a_balancer_pool(tmp_path, flags):
    init(f"{flags} {ADMIN}")
    plan = planned(tmp_path)
    assert (len(plan.nodes), len(plan.balancers.balancers), plan.endpoint.address) == SHAPES[flags]


def test_a_project_gets_a_second_stack_and_nothing_else(tmp_path):
    init(HETZNER)
    (tmp_path / "requirements.txt").unlink()
    status, said = init(f"{ONPREM} --name staging")
    assert (status, said["files"]) == (0, ["stacks/Pulumi.staging.yaml"])
    assert "pulumi stack init staging" in said["next"]
    assert planned(tmp_path).hetzner
    assert not planned(tmp_path, "staging").hetzner
    assert [one["path"] for one in init(f"{ONPREM} --name staging")[1]["problems"]] == ["--name"]
    assert [one["path"] for one in init(f"{ONPREM} --name third --source .")[1]["problems"]] == ["--source"]
