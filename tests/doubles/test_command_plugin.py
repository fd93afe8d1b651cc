"""The phase mechanism and `local.Command`, on the real engine with whichever plugin the lab uses."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from tests.lab import Lab
from tests.lab.operator import real_plugin
from tests.lab.shell import write
from tests.lab.wait import until

pytestmark = pytest.mark.engine

PHASES = """
import json
import pulumi
from pulumi_command import local

edit = json.load(open("edit.json"))
EVERY_INPUT = ["create", "stdin", "triggers", "interpreter", "logging"]

def phase(name, after=None, triggers=None, stdin="", **options):
    return local.Command(
        name,
        create=f"{name} {edit['text']}",
        interpreter=["./phase"],
        stdin=pulumi.Output.secret(stdin),
        triggers=triggers,
        logging="none" if name == "secrets" else None,
        opts=pulumi.ResourceOptions(delete_before_replace=True, depends_on=after, **options),
    )

secrets = phase("secrets", ignore_changes=EVERY_INPUT, additional_secret_outputs=["stdout"])
mesh = phase("mesh", secrets, [edit["mesh"]], secrets.stdout)
found = phase("found", mesh, stdin=edit["digest"], ignore_changes=EVERY_INPUT)
servers = phase("servers", found, [{"server-1": "a", "server-2": edit["digest"]}], edit["digest"])
phase("verify", triggers=[mesh.id, servers.id])
if edit["cleanup"]:
    local.Command("cleanup", delete="cleanup", interpreter=["./phase"])
"""
PHASE = """#!/bin/sh
name=${1%% *}
echo $name >>$HOME/ran
case $name:$(cat) in
secrets:*) od -An -N16 -tx1 /dev/urandom | tr -d ' ' | tee $HOME/token ;;
servers:fail) exit 3 ;;
servers:hang) [ -e $HOME/hung ] || { echo $$ $PPID >$HOME/hung; exec sleep 300; } ;;
esac
"""

COMMAND = """
import json
import pulumi
from pulumi_command import local

for name, inputs in json.load(open("edit.json")).items():
    if "stdin" in inputs:
        inputs["stdin"] = pulumi.Output.secret(inputs["stdin"])
    command = local.Command(name, **inputs)
    pulumi.export(name, {"stdout": command.stdout, "stderr": command.stderr})
    pulumi.export(f"{name}-stdin", command.stdin)
"""


class Program:
    def __init__(self, lab, stack, source, edit):
        self.lab, self.edit = lab, edit
        self.log = lab.operator.home / "ran"
        write(lab.project / "__main__.py", source)
        write(lab.project / "phase", PHASE, 0o755)
        lab.use_stack({}, name=stack)
        self.change()

    def change(self, **edit):
        self.edit |= edit
        write(self.lab.project / "edit.json", json.dumps(self.edit))

    def pulumi(self, *arguments, **options):
        """Run the CLI, and return the commands that it ran."""
        self.log.write_text("")
        self.result = self.lab.run("pulumi", *arguments, **options)
        self.output = self.result.stdout + self.result.stderr
        return self.log.read_text().split()

    def up(self, *arguments, **options):
        return self.pulumi("up", "--yes", "--skip-preview", *arguments, **options)

    def outputs(self):
        return json.loads(self.lab.run("pulumi", "stack", "output", "--json").stdout)


@pytest.fixture(scope="module")
def lab():
    with Lab.start() as lab:
        yield lab


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.full
def test_phases_run_exactly_when_they_must(lab):
    program = Program(lab, "phases", PHASES, {"text": "one", "mesh": "a", "digest": "a", "cleanup": True})
    assert program.pulumi("preview") == []
    assert program.up() == ["secrets", "mesh", "found", "servers", "verify"]
    token = (lab.operator.home / "token").read_text().strip()
    state = lab.run("pulumi", "stack", "export").stdout
    assert len(token) == 32 and token not in program.output + state
    assert str(lab.folder) not in state

    assert program.up("--expect-no-changes") == []
    assert program.pulumi("refresh", "--yes", "--skip-preview", "--expect-no-changes") == []
    elsewhere = lab.copy_project()
    for name in ("phase", "edit.json"):
        shutil.copy(lab.project / name, elsewhere)
    assert program.up("--expect-no-changes", cwd=elsewhere) == []

    program.change(digest="b")
    assert program.pulumi("preview", "--diff") == []
    assert any("server-2" in line and '"a" => "b"' in line for line in program.output.splitlines()), program.output
    assert program.up() == ["servers", "verify"]

    program.change(digest="fail")
    assert program.up(check=False) == ["servers"]
    assert program.result.returncode != 0
    program.change(digest="b")
    assert program.up() == ["servers", "verify"]

    program.change(mesh="b")
    assert program.up() == ["mesh", "verify"]
    program.change(text="two")
    assert sorted(program.up()) == ["mesh", "servers", "verify"]

    program.change(digest="hang")
    hung = lab.operator.home / "hung"
    with lab.popen("pulumi", "up", "--yes", "--skip-preview") as cli:
        try:
            command, plugin = until(lambda: hung.exists() and hung.read_text().split(), 120, "the phase to start")
        finally:
            cli.send_signal(signal.SIGKILL)
    until(lambda: not alive(command), 20, "the command to end with the CLI")
    if not real_plugin("command"):
        until(lambda: not alive(plugin), 20, "the plugin to end with the CLI")
    assert program.up(check=False) == []
    assert program.result.returncode != 0 and "locked" in program.output
    program.pulumi("cancel", "--yes")
    assert program.up() == ["servers", "verify"]
    assert "pending" in program.output

    program.change(cleanup=False)
    assert program.up() == ["cleanup"]
    program.change(cleanup=True)
    assert program.up() == []
    assert program.pulumi("destroy", "--yes", "--skip-preview") == ["cleanup"]


def test_what_a_command_is_given_and_gives_back(lab):
    first = {
        "full": {
            "create": 'echo "$(cat) $COLOUR ${PWD##*/}"; echo; echo logged-$((6 * 7)) >&2',
            "update": 'echo "updated after $PULUMI_COMMAND_STDERR"',
            "delete": 'echo "deleted-$(cat)-$COLOUR" >>$HOME/ran',
            "stdin": "hush",
            "environment": {"COLOUR": "red"},
            "dir": "stacks",
            "logging": "stderr",
        },
        "bare": {"create": "echo again$PULUMI_COMMAND_STDOUT", "add_previous_output_in_env": False},
    }
    program = Program(lab, "command", COMMAND, first)
    program.up()
    outputs = program.outputs()
    assert outputs["full"] == {"stdout": "hush red stacks\n", "stderr": "logged-42"}
    assert outputs["full-stdin"] == "[secret]"
    progress = program.output.partition("Outputs:")[0]
    assert "logged-42" in progress and "hush" not in progress

    program.change(**{name: inputs | {"environment": {"COLOUR": "blue"}} for name, inputs in first.items()})
    program.up()
    outputs = program.outputs()
    assert (outputs["full"]["stdout"], outputs["bare"]["stdout"]) == ("updated after logged-42", "again")

    noisy = "seq 20000; echo why-$((6 * 7)) >&2; exit 3"
    program.change(failing={"create": noisy, "logging": "none"})
    program.up(check=False)
    for part in (f'exit status 3: running "{noisy}"', "20000", "why-42"):
        assert part in program.output
    assert program.pulumi("destroy", "--yes", "--skip-preview") == ["deleted-hush-blue"]

    if not real_plugin("command"):
        program.edit = {"assets": {"create": "true", "asset_paths": ["*"]}}
        program.change()
        program.pulumi("preview", check=False)
        assert program.result.returncode != 0 and "does not implement assetPaths" in program.output
