"""What `rotate`, `restoreFrom` and `allowOffline` hand to the phases and to Hetzner."""

import json

import pulumi
import pytest

from k3mesh.plan import plan_settings
from k3mesh.remote.keys import new_key, public_key
from k3mesh.spec import Refusal
from k3mesh.testing.answers import GENERATED
from tests.mocks.engine import SERVER, up
from tests.unit.layouts import HETZNER, SEGMENT, edited

NEXT = {"server_password": "n" * 64, "agent_password": "m" * 64, "seed": "f" * 64, "vm_key": new_key()}
DRILL = SEGMENT | {"restoreFrom": "latest"}
RESTORED = {"k3mesh-servers-found": {"restored": True}}
FIXED = {"network.podCidr": "10.42.0.0/16", "network.serviceCidr": "10.43.0.0/16"}


def test_a_rotation_updates_the_secrets_in_place_and_replaces_nothing_at_hetzner():
    done = up(HETZNER | {"rotate": 1}, outputs={"k3mesh-secrets": {"rotations": [NEXT]}})
    secrets, tokens = done.phases["secrets"], done.phases["revoke"].job["tokens"]
    assert (secrets.inputs["update"], secrets.inputs["addPreviousOutputInEnv"], secrets.job) == (
        "rotate",
        True,
        {"rotate": 1},
    )
    assert (tokens["server_password"], tokens["former_passwords"]) == (
        NEXT["server_password"],
        [GENERATED["server_password"]],
    )
    assert done.phases["revoke"].inputs["create"] == "revoke"
    assert "publicKey" in done.resource("k3mesh-hetzner-key").request.ignoreChanges
    for vm in done.of_type(SERVER).values():
        assert public_key(NEXT["vm_key"]) in " ".join(vm.inputs["userData"].split())
        assert "allow_public_ssh_keys: false" in vm.inputs["userData"]


@pytest.mark.parametrize(
    "given", [f"K10{'0' * 64}::server:theirs\n", "theirs", json.dumps({"server_passwords": ["theirs"], "fixed": FIXED})]
)
def test_restore_secrets_are_a_token_or_an_export(given):
    done = up(DRILL, {"restore_secrets": given}, outputs=RESTORED)
    assert done.phases["found"].job["restore"]["secrets"]["server_passwords"] == ["theirs"]
    assert done.phases["servers"].job["tokens"]["former_passwords"] == ["theirs"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (None, "restoreSecrets: is missing"),
        ("", "is neither a server token"),
        ('{"server_passwords": ', "is neither a server token"),
        ('{"format": 3, "server_passwords": []}', "Upgrade k3mesh"),
        (
            json.dumps({"server_passwords": ["a"], "fixed": FIXED | {"cni": "none"}}),
            "cni: must be as in the snapshot's",
        ),
        ("theirs", "counts only for a new cluster"),
    ],
)
def test_a_rebuild_that_cannot_work_is_refused(given, words):
    with pytest.raises(pulumi.RunError, match=words):
        up(DRILL, {"restore_secrets": given})


def test_an_agent_that_is_down_is_as_if_listed_in_offline():
    allowing = edited(SEGMENT, {"pools.agent.allowOffline": True})
    listed = up(allowing | {"offline": ["agent-2"]}).phases
    found = up(allowing, outputs={"k3mesh-mesh-preflight": {"down": ["agent-2"]}}).phases
    for name in ("connect", "balance", "agents", "labels", "verify", "answer"):
        assert found[name].job == listed[name].job
    upgraded = up(allowing | {"version": "v1.36.3+k3s1"}).phases
    assert upgraded["preflight"].job != found["preflight"].job


def test_only_agents_may_be_down_unannounced():
    with pytest.raises(Refusal, match="allowOffline: is for agents only"):
        plan_settings(edited(SEGMENT, {"pools.server.allowOffline": True}))
