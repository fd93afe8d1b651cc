"""Phases that share a login. Each login gets a throwaway root, so a file that is still there proves the same one."""

import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from k3mesh.lifecycle.lock import locked_fleet
from k3mesh.node.host import lease, script, setup
from k3mesh.phases.jobs import ScriptJob
from k3mesh.plan.mesh import Login
from k3mesh.plan.setup import HostSetup
from k3mesh.remote.access import Access, Keyring
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.idle_sessions import idle
from k3mesh.remote.keys import new_key, public_key
from k3mesh.render.setup import for_host
from tests.lab.shell import write
from tests.lab.systems import DEFAULT
from tests.lab.toolchain import debian
from tests.lab.wait import until
from tests.node.chroot import login
from tests.scenarios.deployment import descendants, kill

pytestmark = pytest.mark.daemons

KEYRING = Keyring(owner="ours", seed="seed", vm_key="")
HOST = Login(address="192.0.2.11", host_key=public_key(new_key()))
VISIT = "echo >> /run/visits; wc -l < /run/visits"


@pytest.fixture(autouse=True)
def logins(tmp_path_factory, monkeypatch):
    """Gives a function that returns the process of each `ssh` so far."""
    folder = tmp_path_factory.mktemp("h")
    program = login(folder, debian.with_daemons(DEFAULT), debian.system() / "repo")
    write(folder / "bin/ssh", f'#!/bin/sh\necho $$ >> {folder}/logins\nexec {program} "$@"\n', 0o755)
    write(folder / "logins", "")
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    with idle.keeping():
        yield lambda: list(map(int, (folder / "logins").read_text().split()))


def access(host=HOST, keyring=KEYRING):
    return Access(keyring=keyring, logins={"host": host}, contacts={"host": host})


def visit(*given, text=VISIT):
    with Fleet(access(*given)) as fleet:
        return fleet.call("host", script.run, text, "", 60).strip()


def has_ended(pid):
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout[:1] in (b"", b"Z")


def start_phase(text):
    job = ScriptJob(access=access(), host="host", script=text, seconds=600)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    phase = subprocess.Popen([sys.executable, "-m", "k3mesh.phases", "script"], text=True, **pipes)
    phase.stdin.write(job.to_json())
    phase.stdin.close()
    phase.stdin = None
    return phase


def test_the_phases_of_a_run_share_one_login(logins):
    assert [json.loads(start_phase(VISIT).communicate()[0])["stdout"] for _ in range(3)] == ["1\n", "2\n", "3\n"]
    assert len(logins()) == 1


@pytest.mark.parametrize(
    ("number", "words"),
    [(signal.SIGKILL, "Run a"), (signal.SIGTERM, "Stopped."), (signal.SIGINT, "Interrupted.")],
    ids=["kill", "term", "int"],
)
def test_a_signal_to_a_phase_ends_its_work_and_its_login(logins, number, words):
    # The script lasts until the operator hangs up.
    phase = start_phase("until read -r -t 0 < /proc/$PPID/fd/0; do sleep 0.1; done")
    (ssh,) = until(logins, 60, "the login")
    phase.send_signal(number)
    printed, said = phase.communicate(timeout=60)
    assert (printed, phase.returncode != 0, said.splitlines()[-1].startswith(words)) == ("", True, True)
    until(lambda: has_ended(ssh), 60, "ssh to end")


def test_a_session_serves_only_the_same_host_key_and_login_keys():
    assert [visit(), visit()] == ["1", "2"]
    assert visit(HOST.model_copy(update={"host_key": public_key(new_key())})) == "1"
    assert visit(HOST, KEYRING.model_copy(update={"supplied_key": new_key()})) == "1"
    unpinned = HOST.model_copy(update={"host_key": None})
    assert [visit(unpinned), visit(unpinned), visit()] == ["1", "1", "3"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["died", "hangs"])
def test_a_session_that_no_longer_answers_is_replaced(logins, number):
    visit()
    host = descendants(*logins())
    for pid in host:
        os.kill(pid, number)
    # Its output would otherwise stay open, as that of a real ssh does not.
    ending = threading.Thread(target=lambda: until(lambda: has_ended(logins()[0]), 60, "ssh") and [*map(kill, host)])
    ending.start()
    assert visit() == "1"
    ending.join()


def test_a_new_setup_is_followed_by_a_new_login():
    visit()
    with Fleet(access()) as fleet:
        fleet.call("host", setup.apply, for_host(HostSetup(scripts=(VISIT,)), {}, "salt"))
    assert visit() == "1"


def test_the_lock_ends_with_its_phase_though_the_session_stays(logins):
    with locked_fleet(access()):
        pass
    assert visit(text=f"wc -c < {lease.FILE}") == "0"
    assert len(logins()) == 1


def test_no_more_sessions_are_kept_than_a_process_may_have_open(logins, monkeypatch):
    monkeypatch.setattr("k3mesh.remote.fleet._KEPT_OPEN", 1)
    for port in (1, 2, 3):
        visit(HOST.model_copy(update={"port": port}))
    assert list(map(has_ended, logins())) == [True, False, False]
