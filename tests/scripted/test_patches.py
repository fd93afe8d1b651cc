"""`k3mesh patch`, and what it and `k3mesh reboot` say and ask first."""

import json
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from k3mesh.cli import common, maintenance
from k3mesh.cli.main import app
from k3mesh.lifecycle.patch import patch
from k3mesh.remote.report import Failure
from tests.scripted.test_removals import cordoned, stop_k3s
from tests.scripted.world import job_of
from tests.unit.layouts import SEGMENT

JOB = job_of(SEGMENT)
IN_ORDER = ["lb-2", "lb-1", "server-1", "server-2", "server-3", "agent-1", "agent-2"]


@pytest.fixture
def world(built):
    world = built(SEGMENT)
    world.keeps_quorum = True
    for host in world.hosts.values():
        host.upgradable = ("curl",)
    return world


def called(world, verb):
    return [name for name, its_verb in world.calls if its_verb == verb]


def test_only_the_hosts_that_need_it_are_rebooted(world):
    world.hosts["server-2"].upgradable, world.hosts["agent-1"].upgradable = ("linux",), ()
    world.hosts["agent-2"].upgradable, world.hosts["agent-2"].needs_reboot = (), "a package asks for it"
    assert list(patch(JOB, [])) == [name for name in IN_ORDER if name != "agent-1"]
    assert (called(world, "system.reboot"), cordoned(world)) == (["server-2", "agent-2"], [])
    assert patch(JOB, []) == {}


def test_it_stops_at_a_host_that_an_upgrade_breaks(world):
    world.hosts["agent-1"].upgradable = ("broken",)
    with pytest.raises(Failure, match="agent-1: after 300 s k3s has not become ready"):
        patch(JOB, [])
    assert called(world, "updates.upgrade") == IN_ORDER[:-1]


def test_no_server_is_upgraded_without_one_to_spare(world):
    stop_k3s(world, "server-1")
    with pytest.raises(Failure, match="server-2 would cost etcd its quorum"):
        patch(JOB, ["server-2"])
    assert called(world, "updates.upgrade") == []


@pytest.fixture
def k3mesh(world, monkeypatch):
    monkeypatch.setattr(maintenance, "deployed", lambda *_: nullcontext(JOB))

    def run(*words, typed=None):
        monkeypatch.setattr(common, "at_a_terminal", lambda: typed is not None)
        return CliRunner().invoke(app, words, input=typed, catch_exceptions=False)

    return run


@pytest.mark.parametrize(("command", "verb"), [("reboot", "system.reboot"), ("patch", "updates.upgrade")])
@pytest.mark.parametrize(
    ("flags", "typed", "acts"),
    [([], "n\n", False), ([], "\n", False), ([], "y\n", True), (["--yes"], "", True), ([], None, True)],
)
def test_the_plan_is_shown_and_a_terminal_is_asked(world, k3mesh, command, verb, flags, typed, acts):
    result = k3mesh(command, "Agent-2", *flags, typed=typed)
    assert f"To {command} in prod, one at a time" in result.stderr
    assert (result.exit_code, called(world, verb)) == ((0, ["agent-2"]) if acts else (1, []))


def test_a_dry_run_takes_no_lock_and_changes_nothing(world, k3mesh):
    assert json.loads(k3mesh("reboot", "--dry-run", "--json", typed="").stdout) == {"wouldReboot": IN_ORDER}
    assert k3mesh("patch", "--dry-run", typed="").stdout.splitlines() == [f"{one}: upgrade curl" for one in IN_ORDER]
    assert {verb for _, verb in world.calls} == {"mesh.read_roster", "holder.report", "updates.pending"}
