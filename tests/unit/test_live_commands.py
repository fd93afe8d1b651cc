"""The live commands before they reach a host, with a `pulumi` that prints a made-up state and an `ssh` that echoes."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from k3mesh.cli.main import app
from k3mesh.cli.stack_state import clusters_in, exported
from k3mesh.phases.jobs import PreflightJob
from k3mesh.phases.outcomes import Admin, KnownHosts, Outcome
from k3mesh.remote.keys import new_key
from k3mesh.remote.report import Failure
from tests.unit.layouts import HETZNER, SEGMENT, edited
from tests.unit.made_up_facts import NOW, job_of
from tests.unit.test_kubeconfig import OURS

PIN = "ssh-ed25519 AAAApinned"
# It refuses the stack's key where a file says so, and otherwise shows its arguments and the pin that it was given.
SSH = """#!/bin/sh
case "$*" in *IdentityAgent*) [ -e "$0.refuses" ] && { echo Permission denied >&2; exit 255; };; esac
printf '%s\\n' "$@"
for word; do case $word in -oUserKnownHostsFile=*) eval "/bin/cat ${word#*=}";; esac; done
exit 7
"""


def cluster_in_state(written=SEGMENT, phases=("secrets", "preflight", "connect", "credentials", "record", "verify")):
    job = job_of(written)
    keyring = job.access.keyring.model_copy(update={"supplied_key": new_key()})
    stored = {
        "preflight": (
            PreflightJob(keyring=keyring, mesh=job.mesh),
            KnownHosts(pins=dict.fromkeys(job.mesh.members, ("0", PIN))),
        ),
        "credentials": (job, Admin(kubeconfig=OURS, expires=NOW)),
    }
    urn = f"urn:pulumi:prod::k3mesh::k3mesh:index:Cluster::{written['name']}-component"

    def command(phase):
        stdin, stdout = ({"plaintext": json.dumps(part.to_json())} for part in stored.get(phase, (job, Outcome())))
        sides = {"inputs": {"stdin": stdin}, "outputs": {"stdout": stdout}}
        return {"urn": f"{urn}-{phase}", "type": "command:local:Command", "parent": urn, **sides}

    return [{"urn": urn, "type": "k3mesh:index:Cluster"}, *map(command, phases)]


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    """Until it is called there is no pulumi. No real ssh is on the PATH either."""
    for program in ("ssh-agent", "ssh-add", "rm"):
        (tmp_path / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.chdir(tmp_path)

    def with_state(resources):
        (tmp_path / "state").write_text(json.dumps({"deployment": {"resources": resources}}))
        for name, script in (("pulumi", f"#!/bin/sh\n/bin/cat {tmp_path}/state"), ("ssh", SSH)):
            (tmp_path / name).write_text(script)
            (tmp_path / name).chmod(0o755)

    return with_state


def k3mesh(*words, status):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_command_starts_without_the_code_for_hosts():
    loaded = "import sys, k3mesh.cli.main; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", loaded], capture_output=True, text=True, check=True).stdout.split()
    assert [
        name for name in modules if name.startswith(("k3mesh.phases", "k3mesh.lifecycle", "k3mesh.remote", "pulumi"))
    ] == []


def test_doctor_says_why_there_is_nothing_to_examine(deploy):
    def error():
        return json.loads(k3mesh("doctor", "--json", status=2).stdout)["error"]

    assert "no pulumi on this machine's PATH" in error()
    with pytest.raises(Failure):
        clusters_in(exported(None))
    deploy([])
    assert "no cluster yet" in error()
    deploy(cluster_in_state(phases=("secrets", "preflight", "connect")))
    assert "stopped before its balance phase" in error()
    assert [cluster.record for cluster in clusters_in(exported(None))] == [None]
    deploy([*cluster_in_state(), *cluster_in_state(SEGMENT | {"name": "test"})])
    assert "Name one with --cluster: prod, test." in error()
    assert [cluster.record.k3s.name for cluster in clusters_in(exported(None))] == ["prod", "test"]


@pytest.mark.parametrize(
    ("words", "line"),
    [
        (["agent-1", "ls -l | wc"], "ls -l | wc"),
        (["Agent-1", "sh", "-c", "echo $HOME"], "sh -c 'echo $HOME'"),
        (["-s", "prod", "agent-1", "--cluster", "prod", "ip", "-s", "--json", "--help"], "ip -s --json --help"),
        (["agent-1", "--", "rm", "--", "x"], "rm -- x"),
    ],
)
def test_ssh_uses_the_pin_and_the_login_even_of_an_offline_host_and_an_unfounded_cluster(deploy, words, line):
    host = {"address": "192.0.2.31", "user": "ops", "port": 2222, "jump": "192.0.2.9"}
    written = edited(SEGMENT, {"pools.agent.hosts.agent-1": host, "offline": ["agent-1"]})
    deploy(cluster_in_state(written, ("secrets", "preflight", "record") if "--cluster" in words else ("preflight",)))
    *argv, pin = json.loads(k3mesh("ssh", "--json", *words, status=7).stdout)["stdout"].splitlines()
    assert argv[-9:] == ["-l", "ops", "-p", "2222", "-J", "192.0.2.9", "--", "192.0.2.31", line]
    assert {"-oStrictHostKeyChecking=yes", "-oIdentityFile=~/.ssh/id_ed25519"} <= set(argv)
    assert "-oIdentitiesOnly=yes" not in argv, "a connection that fails counts towards sshd's PerSourcePenalties"
    assert pin.endswith(PIN)


def test_ssh_falls_back_on_the_operators_keys_and_suggests_a_name(deploy, tmp_path):
    deploy(cluster_in_state())
    (tmp_path / "ssh.refuses").touch()
    assert "IdentityAgent" not in json.loads(k3mesh("ssh", "lb-1", "--json", "id", status=7).stdout)["stdout"]
    assert json.loads(k3mesh("ssh", "lb-1", "--json", status=0).stdout)["hostKey"] == PIN
    assert "Did you mean server-2?" in k3mesh("ssh", "server2", status=255).stderr


def test_kubeconfig_goes_to_the_flags_file_or_the_variables_or_the_homes(deploy, tmp_path, monkeypatch):
    def file_of(*flags):
        return json.loads(k3mesh("kubeconfig", "--json", *flags, status=0).stdout)["file"]

    deploy(cluster_in_state())
    assert file_of() == str(tmp_path / ".kube/config")
    monkeypatch.setenv("KUBECONFIG", f":{tmp_path}/one:{tmp_path}/two")
    assert file_of() == str(tmp_path / "two")
    assert file_of("--file=~/mine", "--context", "123") == str(tmp_path / "mine")
    assert yaml.safe_load((tmp_path / "mine").read_text())["current-context"] == "123"
    deploy(cluster_in_state(phases=("record",)))
    assert "no kubeconfig yet" in k3mesh("kubeconfig", status=1).stderr


def test_check_refuses_a_bad_file_and_skips_hetzners_pools(deploy, tmp_path):
    file = tmp_path / "Pulumi.prod.yaml"
    file.write_text(yaml.safe_dump({"config": {"k3mesh:cluster": HETZNER | {"version": "latest"}}}))
    assert [problem["path"] for problem in json.loads(k3mesh("check", "--json", status=2).stdout)["problems"]] == [
        "version"
    ]
    assert "cannot be read" in k3mesh("check", "absent.yaml", status=2).stderr
    file.write_text(yaml.safe_dump({"config": {"k3mesh:cluster": HETZNER}}))
    assert "Skipped, as Hetzner pools are made by pulumi up: lb-1" in k3mesh("check", status=0).stdout
    file.write_text(yaml.safe_dump({"config": {"k3mesh:cluster": SEGMENT}}))
    assert "no ssh on this machine's PATH" in k3mesh("check", status=1).output
