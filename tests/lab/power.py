"""A host's power supply: one process that runs it, and runs it again when it reboots."""

import json
import os
import subprocess
import sys

from tests.lab import network
from tests.lab.disk import INIT
from tests.lab.host import Host
from tests.lab.sandbox import Sandbox
from tests.lab.toolchain import bundle, debian

REBOOT_STATUS = 133


def run_once(host):
    sandbox = host.sandbox
    sandbox.sh(network.new_namespace(host.netns) + network.plug(host.netns, host.links))
    command = [
        *("systemd-nspawn", "--quiet", "--register=no", "--keep-unit", f"--machine={host.name}"),
        f"--directory={host.disk.root}",
        f"--network-namespace-path=/run/netns/{host.netns}",
        "--capability=CAP_NET_ADMIN,CAP_IPC_LOCK",
        "--system-call-filter=@keyring bpf",
        # A console that nobody reads blocks whatever writes to it.
        *("--resolv-conf=off", "--timezone=off", "--link-journal=no", "--console=read-only"),
        f"--bind-ro={debian.system() / 'repo'}:/srv/repo",
        f"--bind-ro={bundle.bundle()}:/opt/lab",
        *host.disk.binds(),
        INIT,
    ]
    # Only net.* may be written: those belong to the host's namespace, the rest to the machine.
    environment = os.environ | {"SYSTEMD_NSPAWN_API_VFS_WRITABLE": "network", "SYSTEMD_NSPAWN_LOCK": "0"}
    return subprocess.run([*host.cgroup.create().joining(), *command], env=environment).returncode


def clean_up(host):
    sandbox = host.sandbox
    host.unplug()
    host.cgroup.destroy()
    # Half-closed sockets keep the old namespace alive for a while. A macvlan left in it would answer again.
    for link in json.loads(sandbox.sh(f"ip -n {host.netns} -json link show type macvlan").stdout):
        if link:
            sandbox.sh(f"ip -n {host.netns} link delete {link['ifname']}")
    sandbox.sh(f"ip netns delete {host.netns}; rm -rf /run/systemd/nspawn/propagate/{host.name}")


def main(lab_name, host_name):
    host = Host(Sandbox(lab_name), host_name)
    status = REBOOT_STATUS
    while status == REBOOT_STATUS and not host.switched_off.exists():
        try:
            status = run_once(host)
        finally:
            clean_up(host)


if __name__ == "__main__":
    main(*sys.argv[1:])
