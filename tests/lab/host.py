"""One lab host: its record, its power switch and a root shell inside it."""

import contextlib
import json
import pickle
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

from tests.lab import network
from tests.lab.disk import Disk
from tests.lab.segments import Link
from tests.lab.shell import SYSTEM_PATH, LabError, call, try_lock, write
from tests.lab.wait import until

BOOT_SECONDS = 120
RUNNING = ("starting", "running", "degraded")


class Host:
    """`addresses` are what others dial. `links[0].port` is the router's end of its first link."""

    def __init__(self, sandbox, name):
        self.sandbox = sandbox
        self.name = name
        self.folder = sandbox.folder / "hosts" / name
        self.netns = f"host-{name}"
        self.disk = Disk(sandbox, self.folder / "disk")
        self.cgroup = sandbox.cgroup.child(self.netns)
        self.switched_off = self.folder / "off"
        record = json.loads((self.folder / "host.json").read_text())
        self.addresses, self.user, self.port, self.cloud = (record[k] for k in ("addresses", "user", "port", "cloud"))
        self.links = [Link(**link) for link in record["links"]]

    @classmethod
    def create(cls, sandbox, name, addresses, links, user, port, cloud, files):
        folder = sandbox.folder / "hosts" / name
        write(folder / "files.pickle", pickle.dumps(files), 0o600)
        record = {"addresses": addresses, "user": user, "port": port, "cloud": cloud, "links": list(map(asdict, links))}
        write(folder / "host.json", json.dumps(record))
        host = cls(sandbox, name)
        try:
            sandbox.sh("".join(map(network.lay_cable, links)), label=f"linking {name}")
            host.install()
        except BaseException:
            host.remove()
            raise
        return host

    def install(self):
        """Give the host a blank disk."""
        self.disk.erase()
        files = pickle.loads((self.folder / "files.pickle").read_bytes())
        self.disk.install(self.name, self.user, self.port, self.cloud, files)

    def remove(self):
        self.kill()
        self.disk.erase()
        self.sandbox.sh("\n".join(f"ip link delete {link.port}" for link in self.links), check=False)
        shutil.rmtree(self.folder)

    def powered(self):
        """The power process holds this lock for as long as it lives."""
        lock = try_lock(self.folder / "power.lock")
        if lock:
            lock.close()
        return not lock

    def power_on(self):
        def switched_on():
            lock = try_lock(self.folder / "power.lock")
            if not lock:
                return self.pid() and self.sh("systemctl is-system-running", check=False).stdout.strip() in RUNNING
            with lock:
                self.switched_off.unlink(missing_ok=True)
                argv = [sys.executable, "-m", "tests.lab.power", self.sandbox.name, self.name]
                self.sandbox.spawn(self.netns, argv, pass_fds=[lock.fileno()])
            return True

        # A host that is still shutting down holds the lock, and is waited out.
        until(switched_on, BOOT_SECONDS, f"{self.name} to start", 0.05)

    def wait_for_ssh(self):
        """Asked inside the host, so that no firewall matters."""
        probe = f'exec 3<>/dev/tcp/127.0.0.1/{self.port} && read -t 5 banner <&3 && [ "${{banner%%-*}}" = SSH ]'
        # Until boot has ended, PAM turns away everyone but root.
        script = f"[ ! -e /run/nologin ] && {probe}"

        def answers():
            return not self.powered() or (self.pid() and self.sh(script, check=False, timeout=20).returncode == 0)

        until(answers, BOOT_SECONDS, f"SSH on {self.name}", 0.1)
        if not self.powered():
            console = self.sandbox.log(self.netns).read_text(errors="replace")
            raise LabError(f"{self.name} did not boot:\n{console[-2000:]}")

    def kill(self):
        """Cut the power. The links go first, so that no peer hears a connection close."""
        self.switched_off.touch()
        self.unplug()

        def off():
            self.cgroup.kill()
            return not self.powered()

        until(off, 60, f"{self.name} to stop", 0.02)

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
        variables = [f"PATH={SYSTEM_PATH}", "HOME=/root", "LANG=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"]
        return ["nsenter", f"--target={pid}", *namespaces, "--root", "--wd", "/usr/bin/env", "-i", *variables]

    def sh(self, script, **options):
        return call(*self.entering(), "bash", "-ec", script, label=f"`{script.strip()}` on {self.name}", **options)


def _status(pid):
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return dict(line.split(":", 1) for line in lines)
