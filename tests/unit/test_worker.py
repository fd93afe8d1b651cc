"""The process that runs one phase after another."""

import json
import os
import signal
import subprocess
import sys

import pytest

from k3mesh.phases import sockets as places, worker
from tests.lab.wait import until

PHASE = [sys.executable, "-m", "k3mesh.phases"]


@pytest.fixture
def folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("w")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("K3MESH_TRACE", str(folder / "trace"))
    return folder


def phase(name="secrets", **variables):
    return subprocess.run([*PHASE, name], input="{}", env=os.environ | variables, capture_output=True, text=True)


def workers(folder):
    return [json.loads(line)["pid"] for line in (folder / "trace").read_text().splitlines()]


def sockets(folder):
    return list(folder.glob("k3mesh.*/*"))


def test_the_phases_of_a_run_share_a_process_and_no_variable(folder):
    first = phase().stdout
    assert json.loads(phase("rotate", PULUMI_COMMAND_STDOUT=first).stdout) == json.loads(first)
    without = phase("rotate")
    assert (without.returncode, "did not hand over" in without.stderr) == (1, True)
    assert len(set(workers(folder))) == 1


def test_a_failure_or_another_environment_gets_a_new_process(folder):
    assert [phase("rotate").returncode, phase().returncode, phase(SSH_AUTH_SOCK="other").returncode] == [1, 0, 0]
    assert len(set(workers(folder))) == 3


def test_phases_at_the_same_time_each_get_their_own_outcome(folder):
    phase()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    started = [subprocess.Popen([*PHASE, "secrets"], **pipes) for _ in range(3)]
    # The last first: it must not be waiting for a worker that waits for another's job.
    assert len({json.loads(one.communicate("{}", 60)[0])["seed"] for one in reversed(started)}) == 3


def test_it_ends_with_the_run(folder):
    script = 'echo {} > "$TMPDIR/job"; "$@" < "$TMPDIR/job"; read -r _'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", script, "plugin", *PHASE, "secrets"], **pipes):
        until(lambda: sockets(folder), 60, "the worker to wait")
    until(lambda: not sockets(folder), 30, "the worker to end")


def test_it_ends_when_it_has_been_idle_for_long(folder, monkeypatch):
    monkeypatch.setattr(worker, "_IDLE_SECONDS", 0.01)
    with places.listening("run") as listener:
        assert worker._next_caller(listener, os.getpid()) is None


def test_the_socket_of_a_killed_worker_is_passed_over(folder):
    phase()
    os.kill(*workers(folder), signal.SIGKILL)
    assert (len(sockets(folder)), phase().returncode) == (1, 0)


@pytest.mark.parametrize("kind", ["open to others", "a link"])
def test_no_job_goes_through_a_folder_that_others_could_change(folder, kind):
    ours = folder / f"k3mesh.{os.getuid()}"
    phase()
    if kind == "a link":
        ours.symlink_to(ours.rename(folder / "elsewhere"))
    else:
        ours.chmod(0o770)
    assert [phase().returncode, phase().returncode] == [0, 0]
    assert len(set(workers(folder))) == 3
