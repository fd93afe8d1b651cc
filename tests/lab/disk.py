"""A host's disk: an overlay on the shared Debian root, with what makes this host itself."""

import shlex
import shutil
import uuid
from pathlib import Path

from tests.lab.shell import call, write
from tests.lab.toolchain import debian

# The lab's own key has its own file, so `scripts/lab ssh` works whatever happens to authorized_keys.
SSHD_CONFIG = "Port {port}\nAuthorizedKeysFile .ssh/authorized_keys /etc/ssh/lab_keys/%u\n"


def make_key(path, kind="ed25519"):
    path.parent.mkdir(parents=True, exist_ok=True)
    call("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "lab", "-f", path)


class Disk:
    def __init__(self, sandbox, folder, system):
        self.sandbox = sandbox
        self.folder = folder
        self.system = system
        self.root = folder / "root"
        self.upper = folder / "upper"

    def install(self, name, user, port, cloud, files):
        for folder in ("root", "upper", "work"):
            (self.folder / folder).mkdir(parents=True)
            (self.folder / folder).chmod(0o755)
        own = {
            # Masked: starting a user's service manager doubles the cost of each SSH login.
            "/etc/systemd/system/user@.service": "",
            "/etc/hostname": f"{name}\n",
            "/etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {name}\n::1 localhost ip6-localhost\n",
            "/etc/machine-id": f"{uuid.uuid4().hex}\n",
            "/etc/ssh/sshd_config.d/lab.conf": SSHD_CONFIG.format(port=port),
            f"/etc/ssh/lab_keys/{user}": (self.sandbox.folder / "ssh/id_ed25519.pub").read_text(),
        }
        if not cloud:
            own["/etc/cloud/cloud-init.disabled"] = ""
            for kind in ("ed25519", "ecdsa"):
                make_key(self.upper / f"etc/ssh/ssh_host_{kind}_key", kind)
        if user != "root":
            own[f"/etc/sudoers.d/{user}"] = (f"{user} ALL=(ALL) NOPASSWD:ALL\n", 0o440)
        for path, content in (own | files).items():
            target = self.upper / path.lstrip("/")
            if isinstance(content, Path):
                target.parent.mkdir(parents=True, exist_ok=True)
                call("cp", "--archive", "--no-target-directory", content, target)
            else:
                write(target, *(content if isinstance(content, tuple) else [content]))
        layers = f"lowerdir={debian.system(self.system) / 'root'},upperdir={self.upper},workdir={self.folder / 'work'}"
        # Volatile: a host's fsync does not wait for the machine's disk.
        self.sandbox.sh(shlex.join(["mount", "-t", "overlay", "-o", f"{layers},volatile", "lab", str(self.root)]))
        if not cloud:
            self._admit_operator(user)

    def _admit_operator(self, user):
        # With this machine's programs: the host's may be for another processor.
        script = """
            grep -q "^$2:" "$1/etc/passwd" ||
                useradd --prefix "$1" --create-home --no-user-group --shell /bin/bash --password '*' "$2"
            entry=$(grep "^$2:" "$1/etc/passwd")
            cd "$1$(echo "$entry" | cut -d: -f6)"
            umask 077 && mkdir -p .ssh && cat >.ssh/authorized_keys && chown -R "$(echo "$entry" | cut -d: -f3)" .ssh
        """
        key = (self.sandbox.folder / "home/.ssh/id_ed25519.pub").read_text()
        self.sandbox.sh(shlex.join(["sh", "-ec", script, "lab", str(self.root), user]), input=key)

    def host_keys(self):
        return [path.read_text().strip() for path in sorted(self.upper.glob("etc/ssh/ssh_host_*_key.pub"))]

    def erase(self):
        if self.folder.exists():
            self.sandbox.sh(f"! mountpoint -q {self.root} || umount --lazy {self.root}")
            shutil.rmtree(self.folder)
