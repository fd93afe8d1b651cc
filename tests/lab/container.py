"""A host in systemd-nspawn, on this machine's kernel."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from tests.lab import network
from tests.lab.host import VARIABLES, Host
from tests.lab.shell import LabError, call
from tests.lab.toolchain import bundle, debian, machine

INIT = "/usr/lib/lab-init"
# A container runtime cannot keep its own overlays on an overlay.
REAL_DIRECTORIES = ["/var/lib/kubelet", "/var/lib/rancher"]
REBOOT_STATUS = 133


class Container(Host):
    @staticmethod
    def prepare(system):
        machine.require("systemd-nspawn")
        bundle.bundle(system)

    def install(self):
        super().install()
        for path in REAL_DIRECTORIES:
            (self.disk.folder / Path(path).name).mkdir(0o755)

    def own_files(self):
        return {INIT: (Path(__file__).with_name("init.sh").read_text(), 0o755)}

    def lay_cable(self, link):
        return network.lay_cable(link)

    def run(self):
        try:
            return self._run_nspawn() == REBOOT_STATUS
        finally:
            self._clean_up()

    def alive(self):
        return self.pid() is not None

    def unplug(self):
        """Take the links back. The router's ends stay, and with them its routes."""
        lines = (
            f"ip -n {self.netns} link set eth{index} down netns {self.sandbox.holder} name {link.port} || true"
            for index, link in enumerate(self.links)
        )
        self.sandbox.sh("\n".join(lines))

    def pid(self):
        """The host's systemd, as this machine numbers it; None while there is none."""
        depth = len(_status("self")["NSpid"].split()) + 1
        for pid in sorted(self.cgroup.pids()):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                status = _status(pid)
                numbers = status["NSpid"].split()
                if len(numbers) == depth and numbers[-1] == "1" and status["Name"].strip() == "systemd":
                    return pid
        return None

    def entering(self):
        """The start of a command line that runs the rest as root inside the host."""
        pid = self.pid()
        if pid is None:
            raise LabError(f"{self.name} is not running")
        namespaces = ["--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup"]
        return ["nsenter", f"--target={pid}", *namespaces, "--root", "--wd", "/usr/bin/env", "-i", *VARIABLES]

    def sh(self, script, **options):
        return call(*self.entering(), "bash", "-ec", script, label=f"`{script.strip()}` on {self.name}", **options)

    def _run_nspawn(self):
        sandbox = self.sandbox
        sandbox.sh(network.new_namespace(self.netns) + network.plug(self.netns, self.links))
        command = [
            *("systemd-nspawn", "--quiet", "--register=no", "--keep-unit", f"--machine={self.name}"),
            f"--directory={self.disk.root}",
            f"--network-namespace-path=/run/netns/{self.netns}",
            "--capability=CAP_NET_ADMIN,CAP_IPC_LOCK",
            "--system-call-filter=@keyring bpf",
            # A console that nobody reads blocks whatever writes to it.
            *("--resolv-conf=off", "--timezone=off", "--link-journal=no", "--console=read-only"),
            f"--bind-ro={debian.system(self.system) / 'repo'}:/srv/repo",
            f"--bind-ro={bundle.bundle(self.system)}:/opt/lab",
            *(f"--bind={self.disk.folder / Path(path).name}:{path}" for path in REAL_DIRECTORIES),
            INIT,
        ]
        # Only net.* may be written: those belong to the host's namespace, the rest to the machine.
        environment = os.environ | {"SYSTEMD_NSPAWN_API_VFS_WRITABLE": "network", "SYSTEMD_NSPAWN_LOCK": "0"}
        return subprocess.run([*self.cgroup.create().joining(), *command], env=environment).returncode

    def _clean_up(self):
        sandbox = self.sandbox
        self.unplug()
        self.cgroup.destroy()
        # Half-closed sockets keep the old namespace alive for a while. A macvlan left in it would answer again.
        for link in json.loads(sandbox.sh(f"ip -n {self.netns} -json link show type macvlan").stdout):
            if link:
                sandbox.sh(f"ip -n {self.netns} link delete {link['ifname']}")
        sandbox.sh(f"ip netns delete {self.netns}; rm -rf /run/systemd/nspawn/propagate/{self.name}")
        # A killed nspawn of systemd 257 leaves this mount, and then refuses to start the host again.
        export = f"/run/systemd/nspawn/unix-export/{self.name}"
        sandbox.sh(f"! mountpoint -q {export} || umount --lazy {export}; rm -rf {export}")


def _status(pid):
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return dict(line.split(":", 1) for line in lines)
