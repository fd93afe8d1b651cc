"""Keys, jobs and outputs on the operator's machine, and the verbs that are sent from it."""

import ast
import base64
import importlib
import operator
import os
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

import k3mesh
from k3mesh.kube.client import Kube
from k3mesh.lifecycle.hosts import guard, preflight
from k3mesh.phases.jobs import PreflightJob
from k3mesh.phases.procedure import PHASES
from k3mesh.plan import plan_settings
from k3mesh.remote.access import Keyring
from k3mesh.remote.key_agent import KeyAgent
from k3mesh.remote.keys import new_key, public_key, short_pin
from k3mesh.remote.report import Failure
from tests.lab.wait import until
from tests.unit.layouts import SEGMENT

KEYRING = Keyring(owner="", seed="seed", vm_key="")
HOLD_A_KEY = """from k3mesh.remote.fleet import Fleet
from k3mesh.remote.access import Access, Keyring
from k3mesh.remote.keys import new_key
from k3mesh.plan.mesh import Login
keyring = Keyring(owner="", seed="", vm_key="", supplied_key=new_key())
fleet = Fleet(Access(keyring=keyring, logins={"host": Login(address="192.0.2.1")}))
fleet.ssh("host")
print(flush=True)
input()"""


def ask_agent(socket, *argv, **options):
    return subprocess.run(
        argv, env=os.environ | {"SSH_AUTH_SOCK": str(socket)}, capture_output=True, text=True, **options
    )


def test_no_key_is_on_the_disk_and_nothing_outlives_a_killed_phase(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(folder)}}
    with subprocess.Popen([sys.executable, "-c", HOLD_A_KEY], **pipes) as phase:
        phase.stdout.readline()
        assert not any("PRIVATE" in path.read_text() for path in folder.rglob("*") if path.is_file())
        assert "ED25519" in ask_agent(*folder.glob("*/agent"), "ssh-add", "-l").stdout
        phase.kill()
    until(lambda: not any(folder.iterdir()), 20, "the folder to go")
    until(lambda: subprocess.run(["pgrep", "-f", f"ssh-agent.*{folder}"]).returncode == 1, 20, "the agent to end")


def test_a_jump_host_is_offered_the_stacks_keys_and_the_operators(monkeypatch):
    keys = new_key(), new_key()
    with closing(KeyAgent()) as operators, closing(KeyAgent()) as ours:
        files = [operators.hold(keys[1])]
        monkeypatch.setenv("SSH_AUTH_SOCK", str(operators.socket))
        files.append(ours.hold(keys[0]))
        listed = ask_agent(ours.joint_socket, "ssh-add", "-L").stdout
        assert [line.rpartition(" ")[0] for line in listed.splitlines()] == list(map(public_key, keys))
        assert [ask_agent(ours.joint_socket, "ssh-add", "-T", file).returncode for file in files] == [0, 0]


def test_a_job_that_cannot_be_read_is_not_quoted():
    job = '{"keyring": {"seed": "hunter2"}}'
    run = subprocess.run(
        [sys.executable, "-m", "k3mesh.phases", "preflight"], input=job, capture_output=True, text=True
    )
    assert (run.returncode, "keyring.owner" in run.stderr) == (1, True)
    assert "hunter2" not in run.stderr
    with pytest.raises(ValueError, match="keyring") as error:
        PreflightJob.model_validate_json(job)
    assert "hunter2" not in str(error.value)


def test_no_ssh_inherits_the_last_output(monkeypatch):
    def fleet(_):
        raise Failure(os.environ.get("PULUMI_COMMAND_STDOUT", "it is gone"))

    monkeypatch.setenv("PULUMI_COMMAND_STDOUT", '{"supplied_keys": ["private"]}')
    monkeypatch.setattr(preflight, "Fleet", fleet)
    with pytest.raises(Failure, match="it is gone"):
        preflight.run(PreflightJob(keyring=KEYRING, mesh=plan_settings(SEGMENT).mesh))


@pytest.mark.parametrize(("count", "whole"), [(5, True), (500, False)])
def test_rsa_pins_fit_in_an_environment_variable(count, whole):
    key = f"ssh-rsa {base64.b64encode(bytes(535)).decode()}"
    memory = preflight.KnownHosts(pins={f"a-long-name-for-agent-{n}": ("0", key) for n in range(count)}).fitted()
    subprocess.run(["true"], env=os.environ | {"PULUMI_COMMAND_STDOUT": memory.to_json()}, check=True)
    assert {pin for _, pin in memory.pins.values()} == {key if whole else short_pin(key)}


def test_threads_that_share_the_api_always_see_its_servers():
    seen = []

    class Name(str):
        def __ne__(self, other):
            look = threading.Thread(target=lambda: seen.append(len(kube.servers)))
            look.start()
            look.join()
            return str(self) != str(other)

    class Fleet:
        def call(self, *_, **__):
            return 200, {}

    (kube := Kube(Fleet(), map(Name, "abc"))).request("GET", "/readyz")
    assert set(seen) == {3}


def test_a_vm_may_go_only_when_this_run_has_retired_it(monkeypatch, tmp_path):
    def may_go(vm):
        try:
            return bool(PHASES["guard"].run(guard.GuardJob(receipt=guard.receipt_name(KEYRING), node="web-1", vm=vm)))
        except Failure:
            return False

    monkeypatch.setattr(guard.tempfile, "tempdir", str(tmp_path))
    guard.leave_receipt(KEYRING, ["12", "13"])
    assert (may_go("1"), may_go("12")) == (True, False)
    guard.withdraw_receipt(KEYRING)
    assert not may_go("1")


def test_every_verb_that_is_sent_is_a_function_of_the_node_program():
    """mypy checks a verb's arguments, but takes any function for one."""
    package, verbs = Path(k3mesh.__file__).parent, []
    for path in (path for path in package.rglob("*.py") if "fleet.call" in path.read_text()):
        module = importlib.import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
        for call in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)):
            at = {"call": 1, "call_within": 2}.get(getattr(call.func, "attr", ""))
            if at and (verb := ast.unparse(call.args[at])) != "verb":
                verbs.append(operator.attrgetter(verb)(module))
    assert len(verbs) > 60
    assert [verb for verb in verbs if not verb.__module__.startswith("k3mesh.node.")] == []
