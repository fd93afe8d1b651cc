"""registries.yaml: k3s's own shape, with the passwords kept apart."""

import ssl
import subprocess
from datetime import UTC, datetime

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from k3mesh.node import services, system
from k3mesh.plan import plan_settings
from k3mesh.plan.k3s import K3sPlan
from k3mesh.render.k3s import k3s_service
from tests.unit.layouts import SEGMENT, edited, problems_of

PATH = "/etc/rancher/k3s/registries.yaml"


def authority():
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    return x509.CertificateBuilder(name, name, key.public_key(), 1, now, now).sign(key, None).public_bytes(Encoding.PEM)


def files(registries, passwords=None):
    stored = plan_settings(SEGMENT | {"registries": registries}).k3s.to_json()
    service = k3s_service(K3sPlan.model_validate_json(stored), "agent-1", {}, {}, passwords)
    return {file.path: file for file in service.files}


@pytest.mark.parametrize("password", ['a" #b', "0123", "x: [y\nmirrors: {}", "true", "é 雪"])
def test_the_file_has_k3ss_keys_and_the_password_as_it_is(password):
    pem = authority().decode()
    written = {
        "mirrors": {"Docker.io": "mirror.example.com:5000", "*": None, "ghcr.io": {"rewrite": {"^a/(.*)": "b/$1"}}},
        "configs": {"ghcr.io": {"auth": {"username": 7}, "tls": {"ca": pem, "insecure_skip_verify": "yes"}}},
    }
    found = files(written, {"ghcr.io": password})
    read = yaml.safe_load(found[PATH].content)
    ca_file = read["configs"]["ghcr.io"]["tls"].pop("ca_file")
    assert read == {
        "mirrors": {
            "docker.io": {"endpoint": ["https://mirror.example.com:5000"]},
            "*": {},
            "ghcr.io": {"rewrite": {"^a/(.*)": "b/$1"}},
        },
        "configs": {
            "ghcr.io": {"auth": {"username": "7", "password": password}, "tls": {"insecure_skip_verify": True}}
        },
    }
    assert ssl.PEM_cert_to_DER_cert(found[ca_file].content) == ssl.PEM_cert_to_DER_cert(pem)
    assert (found[PATH].mode, found[PATH].effect) == (0o600, "restart")


def test_without_the_setting_the_owners_file_is_not_touched():
    assert PATH not in files(None)


def test_a_file_that_we_no_longer_write_is_removed_and_owes_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "STATE", tmp_path)
    shown = subprocess.CompletedProcess([], 0, "NeedDaemonReload=no\nUnitFileState=enabled\n")
    monkeypatch.setattr(services, "run", lambda *_: shown)
    file = {"path": str(tmp_path / "r.yaml"), "content": "", "mode": 0o600, "effect": "none", "check": ()}
    assert services.install_files([({"unit": "k3s", "files": [file], "folders": []}, None)]) == [None]
    assert (tmp_path / "r.yaml").exists()
    assert services.install_files([({"unit": "k3s", "files": [], "folders": []}, None)]) == ["restart"]
    assert not (tmp_path / "r.yaml").exists()


@pytest.mark.parametrize(
    ("registries", "path", "words"),
    [
        ({"configs": {"a": {"auth": {"username": "u", "password": "hunter2"}}}}, "configs.a.auth.password", "--secret"),
        ({"configs": {"a": {"auth": "u:hunter2"}}}, "configs.a.auth", "keys from: username"),
        ({"configs": {"a": "u:hunter2"}}, "configs.a", "keys from: auth"),
        ({"mirrors": {"a": "https://u:hunter2@b"}}, "mirrors.a.endpoint[0]", "no credentials"),
        ({"mirrors": {"https://a": "b"}}, "mirrors.https://a", "no scheme"),
        ({"configs": {"a": {"tls": {"ca": "nonsense"}}}}, "configs.a.tls.ca", "PEM"),
        ({"configs": {"a": {"tls": {"certFile": "/c"}}}}, "configs.a.tls", "Give both"),
        ({"docker.io": "b"}, "docker.io", "mirrors, configs"),
    ],
)
def test_refusals(registries, path, words):
    problems = problems_of(SEGMENT | {"registries": registries})
    assert words in problems[f"registries.{path}"]
    assert "hunter2" not in str(problems)


def test_a_flag_that_points_k3s_at_another_file_is_refused():
    written = edited(SEGMENT, {"registries.mirrors.a": "b", "pools.agent.k3s.privateRegistry": "/r.yaml"})
    assert "would be ignored" in problems_of(written)["registries"]
