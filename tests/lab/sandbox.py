"""One lab's state folder, cgroup and mount namespace. Ending its processes ends its mounts and networks."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

from tests.lab.cgroups import Cgroup
from tests.lab.shell import CHECKOUT, SYSTEM_PATH, LabError, call, try_lock, write
from tests.lab.toolchain.cache import CACHE
from tests.lab.wait import until

LABS = Path("/var/lib/k3mesh-lab")
NSENTER = shutil.which("nsenter", path=SYSTEM_PATH) or "nsenter"
HOLDER = 'mount -t tmpfs -o mode=755 lab /run && mkdir /run/netns && echo $$ >"$1" && exec sleep infinity'


class Sandbox:
    def __init__(self, name):
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,30}", name):
            raise LabError(f"{name!r} cannot name a lab: use lower-case letters, digits and dashes")
        self.name = name
        self.folder = LABS / name
        self._owner = None

    def create(self, owned):
        """An owned lab counts as abandoned once this process has ended."""
        LABS.mkdir(mode=0o700, exist_ok=True)
        try:
            self.folder.mkdir()
        except FileExistsError:
            raise LabError(f"the lab {self.name!r} exists already; scripts/lab down removes it") from None
        if owned:
            self._owner = try_lock(self.folder / "owner.new")
            (self.folder / "owner.new").rename(self.folder / "owner")
        (self.folder / "logs").mkdir()
        # Written before anything is made, so that a half-made lab can be removed.
        write(self.folder / "cgroup.json", json.dumps([str(f) for f in Cgroup.top(f"k3mesh-lab-{self.name}").folders]))
        self.cgroup.create()
        pid_file = self.folder / "holder.pid"
        unshare = ["unshare", "--mount", "--net", "--propagation=private"]
        self._detach("holder", [*self.group("base").joining(), *unshare, "sh", "-c", HOLDER, "lab", pid_file])
        log = self.log("holder")

        def started():
            assert pid_file.exists() and pid_file.read_text(), log.read_text()
            return True

        until(started, 20, "the lab's namespaces", 0.01)

    @cached_property
    def cgroup(self):
        return Cgroup(json.loads((self.folder / "cgroup.json").read_text()))

    def group(self, name):
        group = self.cgroup.child(name)
        return group if all(folder.exists() for folder in group.folders) else group.create()

    @property
    def holder(self):
        return int((self.folder / "holder.pid").read_text())

    def running(self):
        try:
            return self.holder in self.cgroup.child("base").pids()
        except (FileNotFoundError, ValueError):
            return False

    def entering(self, netns=None, group="base", cwd="/"):
        """The start of a command line that runs the rest in the lab. With no `netns` it has no network at all."""
        enter = [NSENTER, f"--target={self.holder}", "--mount", "--net"]
        if netns:
            enter += [NSENTER, f"--net=/run/netns/{netns}"]
        return [*self.group(group).joining(), *enter, "/usr/bin/env", f"--chdir={cwd}"]

    def sh(self, script, netns=None, **options):
        options.setdefault("label", f"`{script.strip()}` in {netns or 'the lab'}")
        return call(*self.entering(netns), "sh", "-ec", script, env={"PATH": SYSTEM_PATH}, **options)

    def spawn(self, name, argv, netns=None, group="base", env=None, **options):
        """Start a background process that outlives its caller, and not the lab."""
        return self._detach(name, [*self.entering(netns, group, CHECKOUT), *argv], env, **options)

    def log(self, name):
        return self.folder / "logs" / f"{name}.log"

    def _detach(self, name, argv, env=None, **options):
        environment = {
            "PATH": SYSTEM_PATH,
            "LANG": "C.UTF-8",
            "K3MESH_LAB": self.name,
            "PYTHONPATH": str(CHECKOUT),
            "PYTHONUNBUFFERED": "1",
            "XDG_CACHE_HOME": str(CACHE.parent),
        }
        with self.log(name).open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(argv, env=environment | (env or {}), start_new_session=True, **streams, **options)

    def destroy(self):
        if (self.folder / "cgroup.json").exists():
            self.cgroup.destroy()
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.folder)
        if self._owner:
            self._owner.close()
        with contextlib.suppress(OSError):
            os.rmdir(LABS)


def remove_abandoned():
    """Remove the labs of test runs that crashed."""
    for owner in list(LABS.glob("*/owner")):
        with contextlib.suppress(FileNotFoundError):
            if lock := try_lock(owner):
                with lock:
                    Sandbox(owner.parent.name).destroy()
