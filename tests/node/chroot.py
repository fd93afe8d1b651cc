"""The node program on Python 3.9, in a throwaway root and network namespace. No systemd runs there."""

import shlex
from contextlib import contextmanager

from k3mesh.node.host import script
from k3mesh.node.system import HostError
from k3mesh.remote.session import Session
from tests.lab.daemons import PREPARE
from tests.lab.shell import SYSTEM_PATH, write
from tests.lab.toolchain import conda, machine

# In place of ssh: the last argument is the remote command. Its namespaces end once its stdin is closed.
_LOGIN = """#!/bin/sh
for command; do :; done
cd {folder}
env -i PATH={path} HOME=/root SSH_CONNECTION=22 \\
    unshare --mount --net --pid --fork sh -ec {enter} login {root} "$command"
exit $?
"""
_ENTER = """
mkdir -p scratch/root/opt/python
mount --bind -o ro {python} scratch/root/opt/python
mount --bind -o ro {repo} scratch/root/srv/repo
ln -sf /opt/python/bin/python3.9 scratch/root/usr/local/bin/python3
ip link add eth0 up type veth peer name peer0 && ip link set peer0 up && ip address add 192.0.2.11/24 dev eth0
exec chroot scratch/root sh -c "$1"
"""


class Chroot:
    def __init__(self, session):
        self._session = session

    def call(self, verb, **arguments):
        """`verb` is a function of the node program, or its path there."""
        path = verb if isinstance(verb, str) else f"{verb.__module__.removeprefix('k3mesh.node.')}.{verb.__name__}"
        reply = self._session.exchange({"verb": path, "args": arguments}, 180)
        if "error" in reply:
            raise HostError(reply["error"])
        return reply["result"]

    def sh(self, text):
        return self.call(script.run, script=text, stdin="", seconds=120).strip()


def login(folder, root, repo, files=None):
    """A program in place of ssh. `folder` is an empty one for it. `files` lie over `root`, as for `daemons.check`."""
    machine.require("ip")
    for name in ("files", "scratch"):
        (folder / name).mkdir()
    for path, content in (files or {}).items():
        write(folder / "files" / path.lstrip("/"), *(content if isinstance(content, tuple) else [content]))
    enter = PREPARE + _ENTER.format(python=shlex.quote(str(conda.oldest_python())), repo=shlex.quote(str(repo)))
    words = {"folder": folder, "path": SYSTEM_PATH, "enter": enter, "root": root}
    write(folder / "login", _LOGIN.format_map({key: shlex.quote(str(word)) for key, word in words.items()}), 0o755)
    return folder / "login"


@contextmanager
def chroot(folder, root, repo, files=None):
    session = Session([str(login(folder, root, repo, files))], 60)
    try:
        yield Chroot(session)
    finally:
        session.close()
