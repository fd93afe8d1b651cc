"""The hcloud stand-in under the real Pulumi CLI and the real SDK."""

import json
import os
import sys

import pytest

from tests.lab.hetzner import serve_on_loopback
from tests.lab.hetzner.testing import client_of, finish, key_pair
from tests.lab.shell import CHECKOUT, call, write
from tests.lab.toolchain import programs

PROGRAM = """
import os
import pulumi
import pulumi_hcloud as hcloud

key = hcloud.SshKey("key", public_key=os.environ["PUBLIC_KEY"])
group = hcloud.PlacementGroup("group", type="spread")
ip = hcloud.FloatingIp("ip", name="ip", type="ipv4", home_location="fsn1")
ssh = hcloud.FirewallRuleArgs(direction="in", protocol="tcp", port="22", source_ips=[ip.ip_address])
firewall = hcloud.Firewall("firewall", rules=[ssh])
for name in "abc":
    hcloud.Server(
        name,
        name=name,
        server_type=hcloud.get_server_type(name="cpx22").name,
        image="debian-12",
        ssh_keys=[key.id],
        firewall_ids=[firewall.id.apply(int)],
        placement_group_id=group.id.apply(int),
        user_data=pulumi.Output.secret("for the server only"),
    )
assert all(server.id for server in hcloud.get_servers(with_selector="!other").servers)
"""


@pytest.fixture
def api():
    with serve_on_loopback() as api:
        yield api


@pytest.fixture
def pulumi(api, tmp_path):
    cli = programs.pulumi()
    runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
    write(tmp_path / "Pulumi.yaml", json.dumps({"name": "doubles", "runtime": runtime}))
    write(tmp_path / "__main__.py", PROGRAM)
    launcher = f"#!/bin/sh\ncd '{CHECKOUT}' && exec '{sys.executable}' -m tests.lab.plugins.hcloud\n"
    write(tmp_path / "bin/pulumi-resource-hcloud", launcher, 0o755)
    environment = {
        "PATH": f"{tmp_path}/bin:{cli.parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "PULUMI_BACKEND_URL": tmp_path.as_uri(),
        "PULUMI_CONFIG_PASSPHRASE": "test",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        "HCLOUD_ENDPOINT": api.url,
        "PUBLIC_KEY": key_pair()[1],
    }

    def run(*argv, **options):
        return call(cli, "--non-interactive", *argv, cwd=tmp_path, env=environment, timeout=180, **options)

    run("stack", "init", "test")
    run("config", "set", "--secret", "hcloud:token", input=api.token)
    return run


@pytest.mark.engine
@pytest.mark.full
def test_a_stack_resumes_survives_a_failover_and_is_destroyed(api, pulumi):
    api.inject("action_fails", "POST", "/servers$")
    failed = pulumi("up", "--yes", "--continue-on-error", check=False)
    assert failed.returncode
    assert "action_failed" in failed.stdout
    state = pulumi("stack", "export").stdout
    assert state.count('"initErrors"') == 1
    assert "for the server only" not in state
    assert api.token not in state + failed.stdout + failed.stderr

    # The refresh drops two servers. Both are ordered again before either is ready.
    api.delete_server(next(iter(api.state()["servers"])))
    api.set_action_delay(1.5)
    pulumi("up", "--yes", "--skip-preview", "--refresh")
    api.set_action_delay(0)
    first, second = api.requests("POST", "/servers$")[3:]
    first_read_back = api.requests("GET", r"/servers/\d+$", since=first["time"])[0]
    assert second["time"] < first_read_back["time"]

    client = client_of(api.url, api.token)
    finish(client.floating_ips.get_by_name("ip").assign(client.servers.get_by_name("b")))
    preview = json.loads(pulumi("preview", "--refresh", "--json").stdout)
    assert {step["op"] for step in preview["steps"]} <= {"same", "refresh"}

    pulumi("destroy", "--yes", "--skip-preview")
    assert not any(found for kind, found in api.state().items() if kind != "actions")
