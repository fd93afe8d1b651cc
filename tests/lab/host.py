"""One lab host: its record and its power switch."""

import contextlib
import json
import pickle
import shutil
import sys
from abc import ABC, abstractmethod
from dataclasses import asdict

from tests.lab.disk import Disk
from tests.lab.segments import Link
from tests.lab.shell import SYSTEM_PATH, LabError, try_lock, write
from tests.lab.wait import until

RUNNING = ("starting", "running", "degraded")
VARIABLES = [f"PATH={SYSTEM_PATH}", "HOME=/root", "LANG=C.UTF-8", "DEBIAN_FRONTEND=noninteractive"]


class Host(ABC):
    """`addresses` are what others dial. `links[0].port` is the router's end of its first link."""

    boot_seconds = 120

    def __init__(self, sandbox, name):
        self.sandbox = sandbox
        self.name = name
        self.folder = sandbox.folder / "hosts" / name
        self.netns = f"host-{name}"
        self.cgroup = sandbox.cgroup.child(self.netns)
        self.switched_off = self.folder / "off"
        record = record_of(sandbox, name)
        self.addresses, self.user, self.port, self.cloud = (record[k] for k in ("addresses", "user", "port", "cloud"))
        self.links = [Link(**link) for link in record["links"]]
        self.system = record["system"]
        self.disk = Disk(sandbox, self.folder / "disk", self.system)

    @classmethod
    def create(cls, sandbox, name, addresses, links, user, port, cloud, files, system):
        folder = sandbox.folder / "hosts" / name
        write(folder / "files.pickle", pickle.dumps(files), 0o600)
        record = {"addresses": addresses, "user": user, "port": port, "cloud": cloud, "links": list(map(asdict, links))}
        write(folder / "host.json", json.dumps(record | {"system": system}))
        host = cls(sandbox, name)
        try:
            sandbox.sh("".join(map(host.lay_cable, links)), label=f"linking {name}")
            host.install()
        except BaseException:
            host.remove()
            raise
        return host

    def install(self):
        """Give the host a blank disk."""
        self.disk.erase()
        files = pickle.loads((self.folder / "files.pickle").read_bytes())
        self.disk.install(self.name, self.user, self.port, self.cloud, self.own_files() | files)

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
                return self.alive() and self.sh("systemctl is-system-running", check=False).stdout.strip() in RUNNING
            with lock:
                self.switched_off.unlink(missing_ok=True)
                argv = [sys.executable, "-m", "tests.lab.power", self.sandbox.name, self.name]
                self.sandbox.spawn(self.netns, argv, pass_fds=[lock.fileno()])
            return True

        # A host that is still shutting down holds the lock, and is waited out.
        until(switched_on, self.boot_seconds, f"{self.name} to start", 0.05)

    def wait_for_ssh(self):
        """Asked inside the host, so that no firewall matters."""
        probe = f'exec 3<>/dev/tcp/127.0.0.1/{self.port} && read -t 5 banner <&3 && [ "${{banner%%-*}}" = SSH ]'
        # Until boot has ended, PAM turns away everyone but root.
        script = f"[ ! -e /run/nologin ] && {probe}"

        def answers():
            return not self.powered() or (self.alive() and self.sh(script, check=False, timeout=20).returncode == 0)

        until(answers, self.boot_seconds, f"SSH on {self.name}", 0.1)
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

    def reboot(self):
        """A clean reboot from inside. Returns once SSH answers again."""

        def boot_id():
            return self.sh("cat /proc/sys/kernel/random/boot_id", timeout=30).stdout

        before = boot_id()
        # The shutdown may end this command before it can report.
        with contextlib.suppress(LabError):
            self.sh("systemctl reboot", timeout=60)
        until(lambda: boot_id() != before, self.boot_seconds + 90, f"{self.name} to reboot", 0.05)
        self.wait_for_ssh()

    @staticmethod
    @abstractmethod
    def prepare(system):
        """Fetch and build what such hosts need."""

    @abstractmethod
    def own_files(self):
        """What its kind of host needs on its disk."""

    @abstractmethod
    def lay_cable(self, link):
        """Shell lines that make a link."""

    @abstractmethod
    def unplug(self):
        """Make sure that nothing more is heard of the host."""

    @abstractmethod
    def run(self):
        """Run the host until it stops, and say whether it asked to be started again."""

    @abstractmethod
    def alive(self):
        """Whether it is far enough up for `sh`."""

    @abstractmethod
    def sh(self, script, check=True, input=None, timeout=None):
        """Run `bash -e` as root inside the host, without its network."""


def record_of(sandbox, name):
    return json.loads((sandbox.folder / "hosts" / name / "host.json").read_text())
