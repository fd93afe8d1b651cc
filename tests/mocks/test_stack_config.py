"""The program's own way in: Pulumi's config."""

import json
import shutil

import pulumi
import pytest

from k3mesh import Cluster, read_stack_config
from k3mesh.testing import mock_up
from tests.mocks.engine import HCLOUD_TOKEN, run
from tests.unit.layouts import HETZNER, ROOT, SEGMENT

CLUSTER = {"k3mesh:cluster": json.dumps(SEGMENT)}


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    for name in ("HCLOUD_TOKEN", "HCLOUD_ENDPOINT", "PULUMI_CONFIG"):
        monkeypatch.delenv(name, raising=False)


def program():
    spec, credentials = read_stack_config()
    return Cluster("k3mesh", spec, credentials=credentials).outputs()


def test_the_token_comes_from_the_config_or_else_the_environment(monkeypatch):
    monkeypatch.setenv("HCLOUD_TOKEN", "e" * 64)
    config = {"k3mesh:cluster": json.dumps(HETZNER), "k3mesh:agentToken": "configured-agent-token"}
    for more, token in (({}, "e" * 64), ({"hcloud:token": HCLOUD_TOKEN}, HCLOUD_TOKEN)):
        done = run(program, config | more)
        assert done.registered["k3mesh-hetzner-provider"].inputs["token"] == token
        assert done.outputs["agentToken"].endswith("::node:configured-agent-token")


@pytest.mark.parametrize(
    ("config", "secrets", "words"),
    [
        ({}, {}, "k3mesh:cluster: is missing"),
        ({"k3mesh:cluster": "prod"}, {}, "cluster: must be a mapping"),
        ({}, CLUSTER, "cluster: holds a secret value"),
        (CLUSTER | {"k3mesh:servertoken": "x"}, {}, "k3mesh:servertoken: .* Did you mean serverToken"),
        ({"k3mesh:cluster": json.dumps(SEGMENT | {"name": "a b"}), "k3mesh:version": "x"}, {}, "has 2 problems"),
    ],
)
def test_bad_config_is_refused(config, secrets, words):
    with pytest.raises(pulumi.RunError, match=words):
        run(program, config, secrets=secrets)


def test_the_program_checks_the_stack_files_text(tmp_path):
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "stacks").mkdir()
    text = (ROOT / "stacks/Pulumi.onprem.yaml").read_text()
    typed = text.replace("role: server", "role: server\n        labels: {rack: 010}")
    (tmp_path / "stacks/Pulumi.racks.yaml").write_text(typed)
    with pytest.raises(pulumi.RunError, match=r"pools\.server\.labels\.rack: 010 is read as 8\. Put it in quotes"):
        mock_up(tmp_path, stack="racks")
