"""Secrets are marked as such, reach only those who need them, and are refused when unsound."""

import json
import os
from types import SimpleNamespace

import pulumi
import pytest
import yaml

from k3mesh.lifecycle.k3s.installer import Installer
from k3mesh.phases.jobs import K3sJob
from k3mesh.remote.keys import new_key, public_key
from k3mesh.testing.answers import CA_HASH, GENERATED
from tests.mocks.engine import HCLOUD_TOKEN, SERVER, up
from tests.unit.layouts import HETZNER, ROOT, SEGMENT, edited

SUPPLIED = {
    "ssh_private_key": new_key(),
    "server_token": f"K10{'0' * 64}::server:supplied-server-token\n",
    "agent_token": "supplied-agent-token",
    "s3_access_key": "the-access-key",
    "s3_secret_key": "the-secret-key",
}
S3 = {"backups": {"schedule": "0 * * * *", "s3": {"bucket": "b", "endpoint": "http://s3.example.com/", "folder": "f"}}}
# The fifth line of an OpenSSH key holds its private half.
PRIVATE = [key.splitlines()[4] for key in (SUPPLIED["ssh_private_key"], GENERATED["vm_key"])]
NEVER_PUBLIC = [*PRIVATE, HCLOUD_TOKEN, "supplied-", "the-access-key", "the-secret-key", "s" * 64, "a" * 64, "e" * 64]


@pytest.fixture(scope="module")
def supplied():
    return up(HETZNER | S3, SUPPLIED)


def test_no_secret_is_in_the_open(supplied, hetzner):
    for done in (supplied, hetzner):
        assert done.secret_outputs == {"kubeconfig", "serverToken", "agentToken"}
        visible = json.dumps([resource.visible_inputs for resource in done.registered.values()])
        assert [text for text in (*NEVER_PUBLIC, "PRIVATE KEY") if text in visible] == []
        for phase in done.phases.values():
            assert phase.visible_inputs["stdin"] == "[secret]"
            assert set(phase.request.additionalSecretOutputs) >= {"stdin", "stdout"}


def test_no_input_holds_a_path_of_this_machine(supplied):
    assert str(ROOT) not in json.dumps([resource.inputs for resource in supplied.registered.values()])
    assert not any(os.path.isabs(phase.inputs["interpreter"][0]) for phase in supplied.phases.values())


def test_only_jobs_that_visit_balancers_or_resize_hold_the_hetzner_token(hetzner, segment):
    def holders(done):
        return {name for name, phase in done.phases.items() if HCLOUD_TOKEN in json.dumps(phase.inputs)}

    assert holders(hetzner) == {"balance", "record", "resize", "retire", "verify"}
    assert set(hetzner.phases["balance"].job["access"]["logins"]) == {"lb-1", "lb-2"}
    assert holders(segment) == set()
    assert holders(up(edited(SEGMENT, {"pools.web": HETZNER["pools"]["web"]}))) == {"resize"}


def test_user_data_holds_only_a_host_key_of_its_own(supplied):
    keys = set()
    for server in supplied.of_type(SERVER).values():
        text = server.inputs["userData"]
        assert text.startswith("#cloud-config\n")
        assert [secret for secret in NEVER_PUBLIC if secret in text] == []
        pair = yaml.safe_load(text)["ssh_keys"]
        assert public_key(pair["ecdsa_private"]) == pair["ecdsa_public"]
        keys.add(pair["ecdsa_public"])
    assert len(keys) == 7


def test_supplied_tokens_are_used_and_pinned_to_the_real_ca(supplied):
    assert supplied.outputs["serverToken"] == f"K10{CA_HASH}::server:supplied-server-token"
    assert supplied.outputs["agentToken"] == f"K10{CA_HASH}::node:supplied-agent-token"


def test_backup_settings_reach_the_servers_and_no_agent(supplied):
    sent = {}
    fleet = SimpleNamespace(
        call_within=lambda seconds, name, verb, service, *_, **__: sent.update({name: service["files"]})
    )
    for phase, name in (("servers", "server-1"), ("agents", "web-1")):
        installer = Installer(fleet, K3sJob(**supplied.phases[phase].job))
        installer.apply(name, installer.joining(name))
    config = sent["server-1"][0]
    assert config["mode"] == 0o600
    assert {flag: value for flag, value in yaml.safe_load(config["content"]).items() if flag.startswith("etcd-")} == {
        "etcd-snapshot-schedule-cron": "0 * * * *",
        "etcd-snapshot-retention": 5,
        "etcd-snapshot-name": "prod-d2146fca",
        "etcd-s3-retention": 5,
        "etcd-s3": True,
        "etcd-s3-bucket": "b",
        "etcd-s3-folder": "f",
        "etcd-s3-endpoint": "s3.example.com",
        "etcd-s3-insecure": True,
        "etcd-s3-access-key": "the-access-key",
        "etcd-s3-secret-key": "the-secret-key",
    }
    assert [text for text in ("the-secret-key", "supplied-server-token") if text in str(sent["web-1"])] == []


@pytest.mark.parametrize(
    ("written", "credentials", "words"),
    [
        (HETZNER, {"hcloud_token": None}, "hcloud:token: is missing.*pulumi config set --secret hcloud:token"),
        (HETZNER, {"hcloud_token": "hunter2"}, "hcloud:token: is not 64 characters"),
        (SEGMENT | S3, {}, r"s3AccessKey: is missing.*\n.*s3SecretKey: is missing"),
        (SEGMENT, {"server_token": "hunter2"}, "serverToken: needs 16 or more"),
        (SEGMENT, {"agent_token": "hunter2:" * 3}, "agentToken: needs .* no ':'"),
        (SEGMENT, {"server_token": "hunter2" * 3, "agent_token": "hunter2" * 3}, "every agent an admin"),
        (SEGMENT, {"ssh_private_key": "~/.ssh/hunter2"}, "sshPrivateKey: is not a private key"),
    ],
)
def test_unsound_credentials_are_refused_without_being_shown(written, credentials, words):
    with pytest.raises(pulumi.RunError, match=words) as refused:
        up(written, credentials)
    assert "hunter2" not in str(refused.value)


def test_s3_keys_without_a_bucket_get_a_warning():
    warnings = up(SEGMENT, {"s3_access_key": "access", "s3_secret_key": "secret"}).warnings
    assert any("no effect without backups.s3" in warning for warning in warnings)
