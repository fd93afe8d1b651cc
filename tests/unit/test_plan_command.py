"""Which file `k3mesh plan` reads, what it loads, and the cost that it asks Hetzner's double for."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from k3mesh.cli.main import app
from k3mesh.remote.hetzner import catalogue
from tests.lab.hetzner import serve_on_loopback
from tests.lab.shell import call, write
from tests.lab.toolchain import programs
from tests.unit.layouts import HETZNER, SEGMENT, edited, vms
from tests.unit.test_stack_files import run_plan, stack_text

AT_HETZNER, ON_SEGMENT = "https://<floating-ip>:6443", "https://192.0.2.100:6443"


@pytest.fixture
def project(tmp_path, monkeypatch):
    write(tmp_path / "Pulumi.yaml", "name: k3mesh\nruntime: python\nstackConfigDir: stacks\n")
    write(tmp_path / "stacks/Pulumi.own.yaml", stack_text(SEGMENT))
    monkeypatch.chdir(tmp_path / "stacks")
    monkeypatch.delenv("PULUMI_STACK", raising=False)
    monkeypatch.setenv("PULUMI_HOME", str(tmp_path / "home"))
    return tmp_path


def plan(*flags):
    result = CliRunner().invoke(app, ["plan", "--json", *flags])
    return result.exit_code, json.loads(result.stdout)


def test_the_file_may_be_left_out_if_it_is_the_only_or_the_selected_one(project, monkeypatch):
    assert plan()[1]["joinAddress"] == ON_SEGMENT
    write(project / "stacks/Pulumi.cloud.yaml", stack_text(HETZNER))
    assert plan() == (
        2,
        {
            "problems": [
                {
                    "path": "STACK_FILE",
                    "message": "is left out, and no stack is selected. Name the file of one of: cloud, own.",
                }
            ]
        },
    )
    assert "Did you mean cloud?" in plan("--stack", "clod")[1]["problems"][0]["message"]
    monkeypatch.setenv("PULUMI_STACK", "acme/k3mesh/cloud")
    assert plan()[1]["joinAddress"] == AT_HETZNER


def test_a_stack_that_cannot_be_read_is_status_1(project, monkeypatch):
    monkeypatch.setenv("PATH", str(project))
    status, said = plan("--deployed")
    assert (status, "no pulumi" in said["error"]) == (1, True)
    assert plan("--cluster", "prod")[0] == 2


@pytest.fixture
def hetzner(monkeypatch):
    with serve_on_loopback() as api:
        monkeypatch.setenv("HCLOUD_ENDPOINT", api.url)
        monkeypatch.setenv("HCLOUD_TOKEN", api.add_token(read_only=True))
        yield api


@pytest.mark.engine
def test_it_follows_the_real_clis_selection_and_takes_the_stacks_token(project, hetzner, monkeypatch):
    monkeypatch.setenv("PATH", str(programs.pulumi().parent))
    monkeypatch.setenv("PULUMI_BACKEND_URL", project.as_uri())
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "test")
    monkeypatch.setenv("PULUMI_SKIP_UPDATE_CHECK", "true")
    monkeypatch.delenv("HCLOUD_TOKEN")
    write(project / "stacks/Pulumi.cloud.yaml", stack_text(HETZNER))
    call("pulumi", "stack", "init", "cloud")
    call("pulumi", "config", "set", "--secret", "hcloud:token", input=hetzner.token)
    assert (plan()[1]["joinAddress"], hetzner.count()) == (AT_HETZNER, 0)
    status, said = plan("--deployed")
    assert (status, said["cost"]["net"]) == (0, "142.93")
    assert sum(len(step["nodes"]) for step in said["steps"] if step["subject"] == "VM") == 7
    assert plan("--stack", "own")[0] == 1


def test_offline_it_loads_neither_pulumi_nor_the_phases(project):
    program = "import sys; from k3mesh.cli.main import app; app(standalone_mode=False); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program, "plan", "--json"], capture_output=True, text=True, check=True)
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "k3mesh.plan" in loaded
    assert not loaded & {"pulumi", "k3mesh.remote.fleet", "cryptography", "urllib.request"}


def priced(tmp_path, written):
    result = run_plan(tmp_path, stack_text(written), "--json")
    assert result.exit_code == 0
    return json.loads(result.stdout)


def test_the_cost_adds_up_vms_and_addresses(tmp_path, hetzner):
    written = edited(HETZNER, {"endpoint.ipv6": True, "pools.lb.type": "cpx12", "pools.web.location": "sin"})
    cost = priced(tmp_path, written)["cost"]
    assert {(item["item"], item["location"]): (item["count"], item["net"]) for item in cost.pop("items")} == {
        ("VM cpx12", "fsn1"): (2, "22.98"),
        ("VM cpx22", "fsn1"): (3, "58.47"),
        ("VM cpx22", "sin"): (2, "38.98"),
        ("primary IPv4", "fsn1"): (5, "2.50"),
        ("primary IPv4", "sin"): (2, "1.00"),
        ("floating IPv4", "fsn1"): (1, "3.00"),
        ("floating IPv6", "fsn1"): (1, "1.00"),
    }
    assert cost == {"currency": "EUR", "vatRate": "19.00", "net": "127.93", "gross": "152.24"}
    assert "Total 127.93 152.24" in " ".join(run_plan(tmp_path, stack_text(written)).stdout.split())


def test_a_type_that_is_not_sold_there_is_named(tmp_path, hetzner):
    said = priced(tmp_path, edited(HETZNER, {"pools.web": vms("agent", 2, "ash")}))
    assert said["cost"]["net"] == "103.95"
    assert "no VM cpx22 in ash" in said["notes"][0]


def test_nothing_is_asked_without_a_token_or_without_vms(tmp_path, hetzner, monkeypatch):
    assert priced(tmp_path, SEGMENT)["cost"] is None
    monkeypatch.setenv("HCLOUD_TOKEN", "")
    assert (priced(tmp_path, HETZNER)["cost"], hetzner.count()) == (None, 0)


@pytest.mark.parametrize(
    ("fault", "token", "words"),
    [
        (503, None, "answered 503"),
        ("hang", None, "did not answer"),
        (None, "x" * 64, "401"),
        (None, "hush\nhush", "64"),
    ],
)
def test_a_failure_is_only_a_note(tmp_path, hetzner, monkeypatch, fault, token, words):
    hetzner.inject(fault) if fault else monkeypatch.setenv("HCLOUD_TOKEN", token)
    if fault == "hang":
        monkeypatch.setattr(catalogue, "PRICE_SECONDS", 0.2)
    said = priced(tmp_path, HETZNER)
    (note,) = said["notes"]
    assert (said["cost"], words in note, str(token) in note) == (None, True, False)
