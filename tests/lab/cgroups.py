"""Control groups, v1 or v2. Every lab process is in one, which is how the lab finds, freezes and ends it."""

import contextlib
import os
import signal
from pathlib import Path

from tests.lab.shell import LabError
from tests.lab.wait import until

MOUNT = Path("/sys/fs/cgroup")


def is_v2():
    return (MOUNT / "cgroup.controllers").exists()


class Cgroup:
    """One group, as a folder in every hierarchy."""

    def __init__(self, folders):
        self.folders = [Path(folder) for folder in folders]

    @classmethod
    def top(cls, name):
        # In v2 a group with processes cannot hand controllers down, so the caller's own group will not do.
        if is_v2():
            return cls([MOUNT / name])
        folders = []
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            hierarchy = MOUNT / (controllers.removeprefix("name=") or "unified")
            if hierarchy.is_dir():
                own = hierarchy / path.lstrip("/")
                folders.append((own if own.is_dir() else hierarchy) / name)
        return cls(folders)

    def child(self, name):
        return Cgroup(folder / name for folder in self.folders)

    def create(self):
        for folder in self.folders:
            try:
                if is_v2():
                    available = (folder.parent / "cgroup.controllers").read_text().split()
                    (folder.parent / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in available))
                elif (folder.parent / "cpuset.cpus").exists():
                    self._create_cpuset(folder)
                folder.mkdir(exist_ok=True)
            except OSError as error:
                raise LabError(f"cannot make the cgroup {folder}: {error.strerror}") from None
        return self

    @staticmethod
    def _create_cpuset(folder):
        """A new v1 cpuset has no CPUs, and so takes no process."""
        folder.mkdir(exist_ok=True)
        for name in ("cpuset.cpus", "cpuset.mems"):
            (folder / name).write_text((folder.parent / name).read_text())
        (folder / "cgroup.clone_children").write_text("1")

    def joining(self):
        """The start of a command line that runs the rest inside this group, with no extra process."""
        script = 'while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit 125; shift; done; shift; exec "$@"'
        return ["/bin/sh", "-c", script, "lab", *map(str, self.folders), "--"]

    def pids(self):
        found = set()
        for group, _, _ in os.walk(self._freezer):
            # A running host makes and removes groups all the time.
            with contextlib.suppress(OSError):
                found.update(map(int, Path(group, "cgroup.procs").read_text().split()))
        return found

    def freeze(self):
        if is_v2():
            (self._freezer / "cgroup.freeze").write_text("1")
            until(lambda: "frozen 1" in (self._freezer / "cgroup.events").read_text(), 20, "the freeze", 0.02)
        else:
            (self._freezer / "freezer.state").write_text("FROZEN")
            until(lambda: "FROZEN" in (self._freezer / "freezer.state").read_text(), 20, "the freeze", 0.02)

    def thaw(self):
        name, value = ("cgroup.freeze", "0") if is_v2() else ("freezer.state", "THAWED")
        for group, _, _ in os.walk(self._freezer):
            with contextlib.suppress(OSError):
                Path(group, name).write_text(value)

    def kill(self):
        """SIGKILL every process, frozen or not. Returns whether there was none."""
        pids = self.pids()
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.thaw()
        return not pids

    def destroy(self):
        def gone():
            self.kill()
            for folder in self.folders:
                for group, _, _ in os.walk(folder, topdown=False):
                    with contextlib.suppress(OSError):
                        os.rmdir(group)
            return not any(folder.exists() for folder in self.folders)

        until(gone, 60, f"the processes of {self._freezer} to end", 0.02)

    @property
    def _freezer(self):
        return self.folders[0] if is_v2() else next(path for path in self.folders if MOUNT / "freezer" in path.parents)
