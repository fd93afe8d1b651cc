"""The API double's tokens, rate limit, request log and injected faults, on the wire."""

import time

import pytest
import requests
from hcloud.actions import ActionFailedException

from tests.lab.hetzner import serve_on_loopback
from tests.lab.hetzner.testing import client_of, create_server, finish
from tests.lab.wait import until


@pytest.fixture
def api():
    with serve_on_loopback() as api:
        yield api


def send(api, path="/servers", method="GET", token=None, timeout=10):
    with requests.Session() as session:
        session.trust_env = False
        headers = {"Authorization": f"Bearer {token or api.token}"}
        return session.request(method, api.url + path, headers=headers, timeout=timeout)


def outcome(response):
    return response.status_code, response.json().get("error", {}).get("code")


def test_tokens(api):
    assert len(api.token) == 64
    assert outcome(send(api, token="x" * 64)) == (401, "unauthorized")
    reader = api.add_token(read_only=True)
    assert outcome(send(api, token=reader)) == (200, None)
    assert outcome(send(api, method="POST", token=reader)) == (401, "token_readonly")
    api.revoke_token(reader)
    assert outcome(send(api, token=reader)) == (401, "unauthorized")


def test_the_budget_runs_out_and_refills(api):
    api.set_budget(100)
    headers = send(api).headers
    assert headers["RateLimit-Limit"] == "3600"
    assert int(headers["RateLimit-Remaining"]) == pytest.approx(99, abs=5)
    assert int(headers["RateLimit-Reset"]) == pytest.approx(time.time() + 3501, abs=10)
    api.set_budget(0)
    assert (429, "rate_limit_exceeded") in [outcome(send(api)) for _ in range(5)]
    until(lambda: send(api).ok, 10, "the budget to refill")


def test_faults_take_turns_on_matching_requests_and_are_logged(api):
    for fault in ("locked", 429, 500, 502):
        api.inject(fault, "GET", "/servers$")
    api.inject(503, path="/servers$", times=2)
    api.inject(500, source="192.0.2.1")
    assert send(api, "/firewalls").ok
    statuses = [423, 429, 500, 502, 503, 503, 200]
    assert [send(api).status_code for _ in statuses] == statuses
    assert [entry["status"] for entry in api.requests(path="/servers", source="127.0.0.1")] == statuses
    assert (api.count(), api.count(since=time.time()), api.pending_faults()) == (8, 0, 1)


def test_a_hang_lasts_until_cleared(api):
    api.inject("hang", times=None)
    for _ in range(2):
        with pytest.raises(requests.Timeout):
            send(api, timeout=0.2)
    until(lambda: api.count() == 2, 10, "both requests to arrive")
    api.clear_faults()
    assert send(api).ok


def test_an_action_can_fail_after_201_and_changes_nothing(api):
    client = client_of(api.url, api.token)
    server = create_server(client, "a")
    ip = client.floating_ips.create("ipv4", name="ip", home_location=server.location).floating_ip
    api.inject("action_fails", "POST", "/actions/assign")
    action = ip.assign(server)
    with pytest.raises(ActionFailedException):
        finish(action)
    assert api.holder("ip") is None
    assert send(api, f"/actions?id={action.id}&sort=status&sort=id").json()["actions"][0]["status"] == "error"
    finish(ip.assign(server))
    assert api.holder("ip") == "a"


def test_what_is_not_served_is_never_reported_as_deleted(api):
    assert outcome(send(api, "/networks/1")) == (422, "not_implemented")
    assert outcome(send(api, "/datacenters")) == (410, "deprecated_api_endpoint")
