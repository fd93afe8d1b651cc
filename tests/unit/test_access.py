"""`oidc`, `sshKeys`, `sshCidrs` and a VM's jump host."""

import os
import pwd
from types import SimpleNamespace

import pytest
import yaml

from k3mesh.cli.kubeconfig.merge import merge
from k3mesh.cli.kubeconfig.oidc import with_oidc
from k3mesh.node import system
from k3mesh.node.host import logins
from k3mesh.plan import plan_settings
from k3mesh.plan.k3s import AUTHENTICATION_CONFIG
from k3mesh.plan.network.open_ports import open_ports
from k3mesh.remote.keys import new_key, public_key
from k3mesh.render.desired import DesiredState
from k3mesh.spec import Oidc
from tests.unit.layouts import HETZNER, REMOVED, SEGMENT, deployed, edited, problems_of
from tests.unit.test_forecast import ALL_SERVERS, foresee, told
from tests.unit.test_kubeconfig import OURS, login, login_in

ANA, BO, OWN = (public_key(new_key()) for _ in range(3))
OIDC = {"issuer": "https://id.example.com/", "clientId": "k8s", "adminGroups": "Platform team"}
WITH_OIDC = HETZNER | {"oidc": OIDC}


@pytest.mark.parametrize(
    ("changes", "path", "words"),
    [
        ({"oidc.issuer": "http://id.example.com"}, "oidc.issuer", "an https URL"),
        ({"oidc.issuer": "https://id.example.com/?a"}, "oidc.issuer", "no login, query"),
        ({"oidc.issuer": "https://id.example.com/%zz"}, "oidc.issuer", "an https URL"),
        ({"oidc.issuer": "https://a.example/.well-known/openid-configuration"}, "oidc.issuer", "discovery document"),
        ({"oidc.issuer": "https://kubernetes.default.svc.cluster.local"}, "oidc.issuer", "own service accounts"),
        ({"k3s.kube-apiserver-arg": f"service-account-issuer={OIDC['issuer']}"}, "oidc.issuer", "own service"),
        ({"oidc.clientId": " "}, "oidc.clientId", "is empty"),
        ({"oidc.clientId": REMOVED}, "oidc.clientId", "is missing"),
        ({"oidc.ca": "/etc/ssl/corp.crt"}, "oidc.ca", "PEM certificates"),
        ({"k3s.kube-apiserver-arg": "oidc-client-id=a"}, "k3s.kube-apiserver-arg", "Use the setting oidc"),
        ({"sshKeys.ana": ANA[:-4]}, "sshKeys.ana[0]", "not a whole public key"),
        ({"sshKeys.ana": f'from="192.0.2.1" {ANA}'}, "sshKeys.ana[0]", "nothing before it"),
        ({"sshKeys.ana": f"{ANA}\n{BO}"}, "sshKeys.ana[0]", "line break"),
        ({"sshKeys.ana": new_key()}, "sshKeys.ana[0]", "is a private key"),
        ({"sshKey": {"ana": ANA}}, "sshKey", "go under sshKeys"),
        ({"sshCidrs": "10.0.0.0/8"}, "sshCidrs", "no public IPv4 range"),
    ],
)
def test_a_mistake_names_its_key_and_fix(changes, path, words):
    ((found, text),) = problems_of(edited(WITH_OIDC, changes)).items()
    assert (found, words in text, "BEGIN" in text) == (path, True, False), text


def test_the_provider_goes_beside_the_balancers_check_and_its_text_stays_text():
    written = edited(WITH_OIDC, {"oidc.clientId": "a: b # c", "oidc.requiredClaims": {"verified": "yes"}})
    (k3s,) = DesiredState(k3s=deployed(written).k3s).services("server-1")
    config = yaml.safe_load(next(file.content for file in k3s.files if file.path == AUTHENTICATION_CONFIG))
    assert config["anonymous"] == {"enabled": True, "conditions": [{"path": "/readyz"}]}
    (jwt,) = config["jwt"]
    assert (jwt["issuer"]["url"], jwt["issuer"]["audiences"]) == ("https://id.example.com/", ["a: b # c"])
    assert jwt["claimValidationRules"] == [{"claim": "verified", "requiredValue": "yes"}]
    assert {mapping["prefix"] for mapping in jwt["claimMappings"].values()} == {"oidc:"}


def test_only_a_new_provider_restarts_anything():
    bound = "apply oidc.adminGroups server-1 server-2 server-3"
    assert told(foresee(SEGMENT, {"oidc": OIDC})) == [*ALL_SERVERS, bound]
    assert told(foresee(SEGMENT | {"oidc": OIDC}, {"oidc.adminGroups": "ops"})) == [bound]
    (step,) = foresee(SEGMENT | {"sshKeys": {"ana": ANA, "bo": BO}}, {"sshKeys.ana": REMOVED}).steps
    assert (step.subject, step.detail, len(step.nodes)) == ("sshKeys", "ana", 7)


def test_ssh_and_the_api_have_lists_of_their_own():
    plan = deployed(edited(HETZNER, {"sshCidrs": "198.51.100.20", "pools.web.jump": "ci@198.51.100.20:2222"}))
    rules = {rule.description: rule.sources for rule in plan.hetzner.balancer_rules(plan.api_sources)}
    assert (rules["SSH"], "198.51.100.20/32" in rules["API"]) == (("198.51.100.20/32",), False)
    assert [plan.mesh.members[name].login.jump for name in ("web-1", "lb-1")] == ["ci@198.51.100.20:2222", None]
    assert plan.warnings == []
    alone = plan_settings(edited(HETZNER, {"sshCidrs": "198.51.100.20", "adminCidrs": REMOVED}))
    assert alone.over_ssh
    assert {one.sources for one in open_ports(alone) if one.purpose == "api"} == {("mesh",), ("<new-vms>", "mesh")}


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (SEGMENT | {"sshCidrs": "198.51.100.20"}, "sshCidrs: has no effect"),
        (edited(HETZNER, {"pools.web.jump": "198.51.100.20"}), "lacks 198.51.100.20, the jump host of pools.web"),
        (edited(WITH_OIDC, {"oidc.adminGroups": "ops, dev"}), "taken for one group"),
        (edited(WITH_OIDC, {"oidc.adminGroups": "oidc:ops"}), "becomes oidc:oidc:ops"),
    ],
)
def test_what_may_not_be_meant_is_warned_of(written, words):
    (warning,) = plan_settings(written).warnings
    assert words in warning


def test_the_oidc_context_holds_no_secret_and_keeps_what_its_user_added(tmp_path):
    file, oidc = tmp_path / "config", Oidc.model_validate(OIDC)
    merge(OURS, [file], "prod", use=False)
    merge(with_oidc(OURS, oidc), [file], "prod-oidc", use=False)
    file.write_text(file.read_text().replace("- get-token", "- get-token\n      - --oidc-client-secret=mine"))
    merge(with_oidc(OURS, oidc.model_copy(update={"scopes": ("groups",)})), [file], "prod-oidc", use=False)
    assert login(file) == login_in(OURS)
    assert set(mine := login(file, context="prod-oidc")) == {"server", "certificate-authority-data", "exec"}
    assert mine["exec"]["args"][-2:] == ["--oidc-extra-scope=groups", "--oidc-client-secret=mine"]


@pytest.fixture
def keys_of(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "STATE", tmp_path / "state")
    monkeypatch.setattr(system, "LOCK", tmp_path / "lock")
    monkeypatch.setenv("SUDO_USER", "ops")
    ids = {"pw_uid": os.getuid(), "pw_gid": os.getgid()}
    monkeypatch.setattr(pwd, "getpwnam", lambda name: SimpleNamespace(pw_dir=tmp_path / name, **ids))
    for user in ("ops", "admin"):
        system.write(tmp_path / user / ".ssh/authorized_keys", f"# The owner's\n{BO} laptop\n")
    return lambda user: (tmp_path / user / ".ssh/authorized_keys").read_text()


def test_a_key_is_given_and_taken_and_the_owners_lines_stay(keys_of):
    before = keys_of("ops")
    assert (logins.admit({"ana": [ANA], "bo": [BO]}, None), ANA in keys_of("ops")) == ([], True)
    assert (logins.admit({}, None), keys_of("ops")) == (["bo"], before)


def test_k3mesh_keeps_its_own_key_when_a_person_with_the_same_leaves(keys_of):
    logins.admit({"ana": [OWN]}, OWN)
    assert (logins.admit({}, OWN), OWN in keys_of("ops")) == (["ana"], True)


def test_keys_follow_the_login_and_leave_with_the_cluster(keys_of, monkeypatch):
    logins.admit({"ana": [ANA]}, None)
    monkeypatch.setenv("SUDO_USER", "admin")
    logins.admit({"ana": [ANA]}, None)
    assert [ANA in keys_of(user) for user in ("ops", "admin")] == [False, True]
    logins.dismiss_locked()
    assert ANA not in keys_of("admin")
