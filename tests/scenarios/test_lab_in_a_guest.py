"""scripts/lab on a machine with cgroup v2 and WireGuard in its kernel, as most are. A guest is that machine."""

import shlex
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from tests.lab.operator import kubernetes_plugin
from tests.lab.shell import CHECKOUT
from tests.lab.toolchain import bundle, debian, programs
from tests.lab.toolchain.cache import CACHE
from tests.lab.wait import until
from tests.scenarios.deployment import IMAGE, cluster_of, hosts

pytestmark = [pytest.mark.lab, pytest.mark.guests]

SMALL = cluster_of("small", lb=hosts("balancer", ("lb-1", 11)), server=hosts("server", ("server-1", 21)))
SECONDS = 3600


def what_the_lab_needs():
    """The guest has no way out, so it gets this machine's Python and toolchain, at the same paths."""
    python = Path(sys.executable).resolve()
    paths = [python, sysconfig.get_path("stdlib"), *Path(sys.base_prefix, "lib").glob("libpython3*.so*")]
    paths += [CHECKOUT, debian.system(), bundle.bundle(), programs.etcd(), programs.kubernetes(), programs.packaged()]
    paths += [*programs.pulumi().resolve().parent.glob("pulumi*"), kubernetes_plugin()]
    links = [link for link in (CHECKOUT / ".venv/bin/python").readlink().parent.glob("python*") if link.is_symlink()]
    return {str(path): Path(path) for path in (*paths, *links)}


def lab_script(site, *arguments):
    folders = f"{programs.pulumi().resolve().parent}:{Path(kubernetes_plugin()).parent}"
    command = shlex.join([str(CHECKOUT / "scripts/lab"), *arguments])
    return site.lab.sh(
        "machine", f"PATH=$PATH:{folders} XDG_CACHE_HOME={CACHE.parent} {command}", timeout=SECONDS
    ).stdout


def test_up_builds_a_cluster(site):
    stack = {f"{CHECKOUT}/stacks/Pulumi.small.yaml": yaml.safe_dump({"config": {"k3mesh:cluster": SMALL}})}
    # Masked, since it would hide a checkout under /tmp.
    files = what_the_lab_needs() | stack | {"/etc/systemd/system/tmp.mount": ""}
    if "machine" not in site.lab.host_names():
        site.lab.add_host("machine", "192.0.2.9", files=files, system="debian-13-guest")
    # As docs/lab.md asks of the machine's owner.
    site.lab.sh("machine", "modprobe -a overlay vxlan br_netfilter")

    # A whole cluster on an emulated processor can miss a deadline. The next up resumes.
    assert "Things to try" in until(lambda: lab_script(site, "up", "small"), SECONDS / 2, "the cluster", 2)

    assert lab_script(site, "ssh", "server-1", "stat --file-system --format=%T /sys/fs/cgroup") == "cgroup2fs\n"
    assert " k3mesh: " in lab_script(site, "ssh", "server-1", "ip link show type wireguard")


def test_a_pod_runs_under_its_memory_limit(site):
    limited = '{"spec": {"containers": [{"name": "p", "resources": {"limits": {"memory": "64Mi"}}}]}}'
    flags = (f"--image={IMAGE}", f"--overrides={limited}", "--override-type=strategic")
    lab_script(site, "run", "kubectl", "run", "p", *flags)
    limit = ("run", "kubectl", "exec", "p", "--", "cat", "/sys/fs/cgroup/memory.max")
    assert int(until(lambda: lab_script(site, *limit), 600, "the pod to run", 2)) == 64 * 2**20


def test_a_host_is_frozen_thawed_killed_and_booted(site):
    def greeting():
        return lab_script(site, "run", "bash", "-c", "exec 3<>/dev/tcp/192.0.2.11/22; read -t 20 -n 3 <&3; echo $REPLY")

    lab_script(site, "freeze", "lb-1")
    assert greeting() == "\n"
    lab_script(site, "thaw", "lb-1")
    assert greeting() == "SSH\n"
    lab_script(site, "kill", "lb-1")
    assert site.out("machine", "pgrep haproxy || true") == ""
    lab_script(site, "boot", "lb-1")
    until(lambda: lab_script(site, "run", "kubectl", "get", "nodes"), 600, "the API to answer through lb-1", 2)


def test_down_leaves_nothing(site):
    lab_script(site, "freeze", "server-1")
    lab_script(site, "down")
    assert site.out("machine", "find /sys/fs/cgroup /var/lib -maxdepth 1 -name 'k3mesh*'; pgrep kube || true") == ""
