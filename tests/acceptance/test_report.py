"""What the report tells, and what it keeps to itself."""

import base64
import secrets

import pytest

from tests.acceptance.project import Failed
from tests.acceptance.report import LAST_LINES, Report, redact

PASSWORD = secrets.token_hex(32)
KEY = base64.b64encode(secrets.token_bytes(32)).decode()


def failing(error):
    def action():
        raise error

    return action


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        (f"token K10{secrets.token_hex(32)}::server:{PASSWORD} is wrong", PASSWORD),
        (f"open /var/lib/{PASSWORD}", PASSWORD),
        (f"PrivateKey = {KEY}", KEY[:20]),
        ("GET https://me:hunter2@mirror.example.com/k3s", "hunter2"),
        ("-----BEGIN EC PRIVATE KEY-----\nshort\n-----END EC PRIVATE KEY-----", "short"),
        ("Bearer from-the-environment", "from-the-environment"),
    ],
    ids=["token", "path", "wireguard", "url", "pem", "hetzner"],
)
def test_a_failure_is_told_without_its_secrets(text, secret, monkeypatch):
    monkeypatch.setenv("HCLOUD_TOKEN", "from-the-environment")
    report = Report()
    assert not report.step("Building", failing(Failed("noise\n" * LAST_LINES + f"{text}\nthe cause")))
    assert "the cause" in report.text()
    assert secret not in report.text()


def test_public_addresses_become_numbers_and_the_rest_stays():
    assert redact("8.8.8.8:22, [2600::1]:22 and 8.8.8.8.") == "[address 1]:22, [[address 2]]:22 and [address 1]."
    plain = "12:30:45 v1.36.2+k3s1 at 10.42.0.1 reads /var/lib/rancher/k3s/server/tls/etcd/client.crt"
    assert redact(plain) == plain


def test_it_passes_only_if_steps_ran_and_none_failed():
    report = Report()
    assert not report.passed
    assert report.step("One", lambda: None) and report.step("Two", lambda: Report.LEFT_OUT)
    assert report.passed and "| Two | left out |" in report.text()
    assert not report.step("Three", failing(KeyboardInterrupt()))
    assert not report.passed and "| Three | FAILED |" in report.text()
