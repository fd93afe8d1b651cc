"""The node program's way of running a user's script."""

import os

import pytest

from k3mesh.node.host import script
from k3mesh.node.system import HostError


@pytest.fixture(autouse=True)
def own_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(script, "_IN_MEMORY", str(tmp_path))


def test_the_script_gets_its_stdin_and_is_in_no_command_line_or_named_file(tmp_path):
    printed = script.run(f"cat; ps -o args= -p $$; ls -A {tmp_path} # hunter2", "naïve\n", 30)
    assert printed.splitlines()[0] == "naïve"
    assert len(printed.splitlines()) == 2
    assert "hunter2" not in printed


def test_a_failure_shows_stderr_and_never_stdout():
    with pytest.raises(HostError, match=r"exited with 1. Its stderr ends:\nwhy$"):
        script.run("echo hunter2; echo why >&2; false | true; echo too far >&2", "", 30)


def test_at_the_deadline_the_script_ends_with_its_children(tmp_path):
    os.mkfifo(tmp_path / "held")
    reader = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(HostError, match="was stopped after"):
        script.run(f"sleep 600 >{tmp_path}/held & wait", "", 0.3)
    os.set_blocking(reader, True)
    with os.fdopen(reader) as held:
        assert held.read() == ""
