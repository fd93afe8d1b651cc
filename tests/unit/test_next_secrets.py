"""What a changed `rotate` stores, and how a server's files follow etcd."""

from contextlib import nullcontext

import pytest

from k3mesh.lifecycle.hosts import next_secrets, secrets
from k3mesh.node.k3s import control, rotation
from k3mesh.phases.jobs import SecretsJob
from k3mesh.remote.report import Failure
from k3mesh.resources.credentials import Supplied

NOTHING = Supplied({}, {}, None, {})


@pytest.fixture
def after(monkeypatch):
    def run(before, given, rotate):
        monkeypatch.setenv("PULUMI_COMMAND_STDOUT", before.to_json())
        return next_secrets.run(given.secrets_job(rotate))

    return run


def test_every_change_makes_new_secrets_and_keeps_the_old(after):
    made = [secrets.run(SecretsJob())]
    for number in (1, 2, 1):
        made.append(after(made[-1], NOTHING, number))
    assert after(made[-1], NOTHING, 1) == made[-1]
    passwords = [NOTHING.tokens(one).server_password for one in reversed(made)]
    assert NOTHING.tokens(made[-1]).server_passwords == passwords
    keyrings = [NOTHING.keyring(one) for one in reversed(made)]
    assert keyrings[0].owners == [one.owner for one in keyrings]
    assert keyrings[0].former_vm_keys == tuple(one.vm_key for one in keyrings[1:])
    assert len({one.custodian for one in keyrings}) == 1


def test_a_new_stack_with_a_number_has_nothing_to_rotate(after):
    assert after(made := secrets.run(SecretsJob(rotate=5)), NOTHING, 5) == made


def test_a_supplied_token_is_replaced_and_still_opens_its_snapshots_once_it_is_removed(after):
    given, first = Supplied({"server_token": "mine"}, {}, None, {}), secrets.run(SecretsJob())
    rotated = after(first, given, 1)
    assert given.replaced(rotated) == ["serverToken has no effect, since rotate has replaced that token. Remove it."]
    removed = after(rotated, NOTHING, 1)
    assert NOTHING.tokens(removed).server_password == given.tokens(rotated).server_password != "mine"
    assert "mine" in NOTHING.tokens(removed).former_passwords
    assert given.keyring(first).owner in NOTHING.keyring(removed).owners


def test_without_the_present_secrets_none_is_made():
    with pytest.raises(Failure, match="none was replaced"):
        next_secrets.run(SecretsJob(rotate=1))


@pytest.mark.parametrize(("agent", "owed"), [("old", {}), ("new\\1", {"k3s.service": "restart"})])
def test_a_server_follows_etcd_and_owes_a_restart_only_if_it_differed(tmp_path, monkeypatch, agent, owed):
    files = {
        "JOIN_CONFIG": 'server: "https://192.0.2.1"\ntoken: "K10::server:word"\n',
        "CONFIG": 'agent-token: "old"\ndebug: true\n',
        "PASSWORDS": "old,node,node,k3s:agent\nword,server,server,k3s:server\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        monkeypatch.setattr(rotation, name, tmp_path / name)
    stored = {}
    monkeypatch.setattr(control, "PASSWORDS", rotation.PASSWORDS)
    monkeypatch.setattr(rotation, "exclusive", nullcontext)
    monkeypatch.setattr(rotation, "store", lambda unit, owed: stored.update({unit: owed}))
    rotation.expect("k3s.service", "K10::server:word", "word", agent)
    assert (tmp_path / "CONFIG").read_text() == files["CONFIG"].replace("old", agent.replace("\\", "\\\\"))
    assert (stored, (tmp_path / "PASSWORDS").stat().st_mtime == 0) == (owed, bool(owed))
