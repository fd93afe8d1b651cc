"""Programs other than the checkout's own, on Hetzner's double: the example and the acceptance test."""

import json
import shutil

import pytest

from tests.lab.hetzner import service
from tests.lab.segments import HCLOUD_URL, MIRROR_URL
from tests.lab.shell import CHECKOUT, write
from tests.scenarios.deployment import IMAGE, OLDER_K3S

pytestmark = pytest.mark.lab

# Stands in for Multipass: the VMs that it reports are lab hosts.
MULTIPASS = """#!/bin/sh
[ "$1" != info ] || echo "{\\"info\\": {\\"$2\\": {\\"ipv4\\": [\\"192.168.7.1${2#desk-}\\"]}}}"
"""


@pytest.fixture(scope="module")
def example(site):
    lab = site.lab
    folder = shutil.copytree(CHECKOUT / "examples/multipass", lab.project / "examples/multipass")
    lab.operator.offer_pulumi()
    options = {"cwd": folder, "env": {"PULUMI_STACK": "example"}}
    lab.run("pulumi", "stack", "init", "example", **options)
    plain = {
        "adminCidr": "198.51.100.7",
        "sshPublicKey": "any",
        "releaseMirror": MIRROR_URL,
        "version": OLDER_K3S,
        "hcloud:endpoint": HCLOUD_URL,
    }
    flags = [f"--plaintext={key}={value}" for key, value in plain.items()]
    lab.run("pulumi", "config", "set-all", *flags, f"--secret=hcloud:token={service.start(lab)}", **options)
    return options


def test_the_example_previews_with_hosts_that_are_not_known_yet(site, example):
    said = site.pulumi("pulumi", "preview", **example)
    assert all(name in said for name in ("desk-1", "mixed-hetzner-vm-server-1", "mixed-verify"))
    assert service.control(site.lab).state()["servers"] == {}


@pytest.mark.full
def test_the_example_builds_and_shares_the_project_with_the_acceptance_tests_cluster(site, example):
    lab, hetzner = site.lab, service.control(site.lab)
    write(lab.operator.bin / "multipass", MULTIPASS, 0o755)
    lab.add_hosts([(f"desk-{number}", [f"192.168.7.1{number}"], "ubuntu") for number in (1, 2)])
    site.pulumi("pulumi", "up", "--yes", **example)
    nodes = json.loads(lab.run("pulumi", "stack", "output", "nodes", "--json", **example).stdout)
    assert nodes["desk-2"]["address"] == "192.168.7.12"
    before = hetzner.state() | {"actions": None}

    acceptance = (CHECKOUT / "scripts/acceptance", "198.51.100.7", "--mirror", MIRROR_URL, "--image", IMAGE)
    assert "Passed." in site.pulumi(*acceptance, "--version", OLDER_K3S, env={"HCLOUD_TOKEN": hetzner.token})

    assert hetzner.state() | {"actions": None} == before
    assert site.out("mixed-server-1", "k3s kubectl get nodes").count(" Ready ") == 3
