"""Running arm64 programs on an amd64 machine, as installing an arm64 system does.

The handler is registered in a user namespace, which has its own binfmt_misc from Linux 6.7 on. The machine's stays as
it is.
"""

import ctypes
import os
import shutil
import sys
from pathlib import Path

from tests.lab.shell import CHECKOUT, SYSTEM_PATH
from tests.lab.systems import NATIVE
from tests.lab.toolchain import machine

EMULATOR = "qemu-aarch64-static"
# A 64-bit little-endian ELF executable or shared object for machine 183. F keeps the emulator open across a chroot.
MAGIC = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
MASK = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"
REGISTER = """
mount -t binfmt_misc lab /proc/sys/fs/binfmt_misc || { echo "building for arm64 needs Linux 6.7 or newer" >&2; exit 1; }
printf %s "$1" >/proc/sys/fs/binfmt_misc/register
shift
exec "$@"
"""
CLONE_NEWUSER = 0x10000000


def able_to_run(architecture):
    """The start of a command line under which programs of this architecture run."""
    if architecture == NATIVE:
        return []
    machine.require(EMULATOR)
    handler = f":arm64:M::{MAGIC}:{MASK}:{shutil.which(EMULATOR, path=SYSTEM_PATH)}:F"
    as_root = ["env", f"--chdir={CHECKOUT}", sys.executable, "-m", __name__]
    return [*as_root, "unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec", REGISTER, "lab", handler]


def _enter_user_namespace():
    """Every id stays itself. Only a process outside the namespace may write such a map."""
    entered, announce = os.pipe()
    pid = os.getpid()
    if not os.fork():
        os.close(announce)
        if os.read(entered, 1):
            for kind in ("uid", "gid"):
                Path(f"/proc/{pid}/{kind}_map").write_text("0 0 65536")
        os._exit(0)
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER):
        sys.exit(f"cannot make a user namespace: {os.strerror(ctypes.get_errno())}")
    os.write(announce, b".")
    os.wait()


if __name__ == "__main__":
    _enter_user_namespace()
    os.execvp(sys.argv[1], sys.argv[1:])
