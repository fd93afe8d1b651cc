"""Build a small cluster at Hetzner, power off the balancer that holds the floating IP, and destroy it all.

It creates three VMs and a floating IP in the project of $HCLOUD_TOKEN, which Hetzner bills.
"""

import argparse
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hcloud

CHECKOUT = Path(__file__).resolve().parents[2]


def settings(name, options):
    place = {"location": options.location}
    cluster = {
        "name": name,
        "version": options.version,
        "adminCidrs": [options.admin_cidr],
        "releaseMirror": options.mirror,
        "pools": {
            "lb": {"role": "balancer", "count": 2, "type": "cpx12", **place},
            "server": {"role": "server", "count": 1, "type": "cpx22", **place},
        },
    }
    return json.dumps({key: value for key, value in cluster.items() if value})


def new_project():
    folder = Path(tempfile.mkdtemp(prefix="k3mesh-acceptance-"))
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(CHECKOUT / name, folder)
    (folder / ".venv").symlink_to(CHECKOUT / ".venv")
    (folder / "stacks").mkdir()
    os.chdir(folder)
    os.environ.update(PULUMI_BACKEND_URL=f"file://{folder}", PULUMI_CONFIG_PASSPHRASE="", PULUMI_STACK="acceptance")
    return folder


def pulumi(*arguments, **options):
    return subprocess.run(["pulumi", "--non-interactive", *arguments], check=True, text=True, **options)


def api_answers():
    command = ["kubectl", "--kubeconfig=kubeconfig", "--request-timeout=2s", "get", "--raw", "/readyz"]
    return subprocess.run(command, capture_output=True).returncode == 0


def fail_over(client, name):
    first = client.floating_ips.get_by_name(f"{name}-ipv4").server
    client.servers.power_off(first).wait_until_finished()
    started = time.monotonic()
    while not api_answers():
        assert time.monotonic() - started < 120, "the API did not come back within 120 s"
    seconds = time.monotonic() - started
    assert client.floating_ips.get_by_name(f"{name}-ipv4").server.id != first.id
    return seconds


def main():
    parser = argparse.ArgumentParser(prog="scripts/acceptance", description=__doc__)
    parser.add_argument("admin_cidr", help="this machine's public address")
    parser.add_argument("--location", default="fsn1")
    parser.add_argument("--version", default="v1.36.2+k3s1")
    parser.add_argument("--mirror", help="a release mirror, instead of GitHub")
    options = parser.parse_args()
    if "HCLOUD_TOKEN" not in os.environ:
        sys.exit("Set HCLOUD_TOKEN to a read-write token of a project that you can spare.")
    endpoint = {"api_endpoint": os.environ["HCLOUD_ENDPOINT"]} if "HCLOUD_ENDPOINT" in os.environ else {}
    client, name = hcloud.Client(os.environ["HCLOUD_TOKEN"], **endpoint), f"accept-{secrets.token_hex(3)}"

    folder = new_project()
    print(f"If this is interrupted, the state is in {folder}, with an empty passphrase.", flush=True)
    pulumi("stack", "init", "acceptance")
    pulumi("config", "set", "cluster", settings(name, options))
    try:
        pulumi("up", "--yes")
        with open("kubeconfig", "w") as file:
            pulumi("stack", "output", "kubeconfig", "--show-secrets", stdout=file)
        assert api_answers(), "the API does not answer at the floating IP"
        seconds = fail_over(client, name)
        pulumi("preview", "--refresh", "--expect-no-changes")
    finally:
        pulumi("destroy", "--yes", "--skip-preview", "--refresh")
        shutil.rmtree(folder)
    assert not client.servers.get_all(label_selector=f"k3mesh.io/cluster={name}")
    print(f"Passed. The API was back {seconds:.1f} s after Hetzner reported the balancer off.")


if __name__ == "__main__":
    main()
