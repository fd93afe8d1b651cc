"""Checking configuration with the real daemons, which live in a chroot and not on this machine."""

import shlex
import tempfile
from pathlib import Path

from tests.lab.shell import SYSTEM_PATH, call, write
from tests.lab.systems import DEFAULT
from tests.lab.toolchain import debian, machine

# Mounts and links end with the namespaces, and the cached root is only ever a lower layer.
PREPARE = """
mount -t tmpfs scratch scratch
mkdir scratch/upper scratch/work scratch/root
mount -t overlay -o lowerdir=files:"$1",upperdir=scratch/upper,workdir=scratch/work root scratch/root
mount --rbind /dev scratch/root/dev
mount -t proc proc scratch/root/proc
mkdir -p scratch/root/run/haproxy
ip link set lo up
shift
"""


def check(argv, files, interfaces=None, system=DEFAULT):
    """Run `argv` in a throwaway Debian root and network namespace, and return its CompletedProcess.

    `files` maps paths (relative ones are under /, where it runs) to text, or to a pair of text and mode.
    `interfaces` lists names, or maps each to its addresses: {"eth0": ["192.0.2.11/24"]}.
    """
    machine.require("ip")
    root = debian.with_daemons(system)
    script = PREPARE
    if not isinstance(interfaces, dict):
        interfaces = {name: [] for name in interfaces or []}
    for index, (name, addresses) in enumerate(interfaces.items()):
        name = shlex.quote(name)
        script += f"ip link add {name} up type veth peer name peer{index} && ip link set peer{index} up\n"
        for address in [addresses] if isinstance(addresses, str) else addresses:
            script += f"ip address add {shlex.quote(address)} dev {name}\n"
    script += 'exec chroot scratch/root "$@"'
    with tempfile.TemporaryDirectory() as folder:
        for name in ("files", "scratch"):
            Path(folder, name).mkdir()
        for path, content in files.items():
            write(Path(folder, "files", str(path).lstrip("/")), *(content if isinstance(content, tuple) else [content]))
        command = ["unshare", "--mount", "--net", "--pid", "--fork", "sh", "-ec", script, "check", root, *argv]
        return call(*command, cwd=folder, env={"PATH": SYSTEM_PATH}, check=False, timeout=180, label=shlex.join(argv))
