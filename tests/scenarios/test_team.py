"""A team's work on stacks/Pulumi.three.yaml: logins, a colleague who leaves, and patches."""

import json
import os
import sys

import pytest

from k3mesh.remote.keys import public_key
from tests.lab.shell import write
from tests.lab.wait import until
from tests.scenarios import issuer
from tests.scenarios.deployment import new_private_key

pytestmark = [pytest.mark.lab, pytest.mark.full]

NODES = {"node-1": "192.0.2.21", "node-2": "192.0.2.22", "node-3": "192.0.2.23"}
KEY = new_private_key()
# In place of kubelogin, which would open a browser.
PLUGIN = """#!/bin/sh
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "'$TOKEN'"}}'
"""
# Version 1 is installed, and version 2 offered by a source of its own.
OFFER = """
mkdir -p /srv/own/package/DEBIAN /srv/own/package/usr/bin /srv/own/package/etc && cd /srv/own
cp /bin/sleep package/usr/bin/app
echo /etc/app.conf > package/DEBIAN/conffiles
for version in 1 2; do
    echo $version > package/etc/app.conf
    printf '%s\\n' 'Package: app' "Version: $version" 'Architecture: all' 'Description: app' > package/DEBIAN/control
    dpkg-deb -b package $version.deb
done
dpkg -i 1.deb && echo edited > /etc/app.conf
{ cat package/DEBIAN/control; echo Filename: ./2.deb; stat -c 'Size: %s' 2.deb; } > Packages
echo SHA256: $(sha256sum < 2.deb | cut -c-64) >> Packages
echo 'deb [trusted=yes] file:/srv/own ./' > /etc/apt/sources.list.d/own.list
"""


@pytest.fixture(scope="module")
def provider(site):
    return issuer.Issuer(site.lab.folder / "issuer")


def opened_by_the_key(site):
    write(file := site.lab.folder / "own-key", KEY)
    file.chmod(0o600)
    ssh = ("ssh", "-F/dev/null", "-oBatchMode=yes", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null")
    ssh += ("-oIdentitiesOnly=yes", f"-i{file}")
    return [name for name, at in NODES.items() if not site.lab.run(*ssh, f"root@{at}", "true", check=False).returncode]


def as_bearer(site, token, *argv):
    folder = site.lab.folder / "plugins-of-kubectl"
    write(folder / "kubectl-oidc_login", PLUGIN)
    os.chmod(folder / "kubectl-oidc_login", 0o755)
    line = f'PATH={folder}:$PATH exec kubectl --kubeconfig=team.yaml --request-timeout=10s "$@"'
    result = site.lab.run("sh", "-c", line, "sh", *argv, env={"TOKEN": token}, check=False)
    return result.stdout + result.stderr


def everywhere(site, token, words):
    """The balancer takes the servers in turn."""
    said = [as_bearer(site, token, "get", "secrets", "-n", "kube-system") for _ in range(2 * len(NODES))]
    assert all(words in text for text in said), said
    return True


def test_the_api_starts_while_its_provider_is_unreachable(site, provider):
    site.lab.use_stack("three")
    oidc = {"issuer": issuer.URL, "clientId": "k8s", "adminGroups": ["ops", "dev"], "ca": provider.ca}
    site.set(oidc=oidc | {"requiredClaims": {"org": "example"}}, sshKeys={"ana": f"{public_key(KEY)} at her laptop"})
    site.up()
    site.lab.run("k3mesh", "kubeconfig", "--oidc", "--file", "team.yaml")
    assert "client-key" not in (site.lab.project / "team.yaml").read_text()
    assert opened_by_the_key(site) == list(NODES)


def test_a_signed_token_logs_in_with_its_groups_rights(site, provider):
    site.lab.spawn("issuer", sys.executable, issuer.__file__, site.lab.folder / "issuer")
    until(lambda: everywhere(site, provider.token(groups=["dev"], org="example"), "node-password"), 90, "a login")
    assert '"oidc:ana" cannot' in as_bearer(site, provider.token(groups=["system:masters"], org="example"), "get", "ns")
    for wrong in ({"org": "other"}, {"org": "example", "aud": "other"}):
        assert "logged in" in as_bearer(site, provider.token(groups=["ops"], **wrong), "get", "ns")


def test_a_key_and_a_group_are_taken_away_with_no_restart(site, provider):
    starts = site.process_starts(*NODES)
    with site.writing():
        site.set(sshKeys=None, oidc=site.lab.cluster["oidc"] | {"adminGroups": ["ops"]})
        assert "| oidc.adminGroups (ops) |" in site.lab.run("k3mesh", "plan", "--deployed", "--markdown").stdout
        site.up()
    assert (opened_by_the_key(site), site.process_starts(*NODES)) == ([], starts)
    everywhere(site, provider.token(groups=["dev"], org="example"), "Forbidden")
    everywhere(site, provider.token(groups=["ops"], org="example"), "node-password")


def test_a_patch_reboots_only_the_host_that_runs_what_it_replaced(site):
    def boots():
        return {name: site.out(name, "cat /proc/sys/kernel/random/boot_id") for name in NODES}

    def patch(*flags):
        return json.loads(site.lab.run("k3mesh", "patch", "--json", *flags).stdout)

    for name in ("node-1", "node-2"):
        site.lab.sh(name, OFFER)
    site.lab.sh("node-2", "systemd-run --unit=app /usr/bin/app infinity")
    assert "app" in patch("--dry-run")["pending"]["node-1"]["packages"]
    before = boots()
    with site.writing():
        assert patch()["patched"]["node-2"]["reboot"] == "app.service runs an old /usr/bin/app"
    assert [name for name, boot in boots().items() if boot != before[name]] == ["node-2"]
    assert site.out("node-1", "dpkg-query -W app; cat /etc/app.conf").split() == ["app", "2", "edited"]
    assert patch() == {"patched": {}}


def test_doctor_tells_prometheus_of_a_pending_reboot(site):
    site.wait_until_healthy()
    site.lab.sh("node-3", "touch /run/reboot-required")
    printed = site.lab.run("k3mesh", "doctor", "--prometheus", "--timeout=10").stdout
    assert 'k3mesh_host_needs_reboot{cluster="three",host="node-3"} 1.0\n' in printed
    assert 'k3mesh_host_needs_reboot{cluster="three",host="node-2"} 0.0\n' in printed
