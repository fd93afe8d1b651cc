"""What real k3s carries inside its binary, laid out for /opt/lab on every host."""

import hashlib
import io
import json
import os
import platform
import shutil
import tarfile
from pathlib import Path

from tests.lab.shell import call, write
from tests.lab.systems import DEFAULT
from tests.lab.toolchain import debian, machine, programs
from tests.lab.toolchain.cache import cached

IMAGE = "lab/busybox:1"
KUBERNETES = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl"]
RUNTIME = ["usr/bin/containerd", "usr/bin/containerd-shim-runc-v2", "usr/bin/ctr", "usr/sbin/runc"]
IPTABLES = [f"{family}{verb}" for family in ("iptables", "ip6tables") for verb in ("", "-save", "-restore")]
# These need libraries that hosts lack.
WRAPPED = {"conntrack": "conntrack"} | {name: f"xtables-nft-multi {name}" for name in IPTABLES}
WRAPPER = """#!/bin/sh
export LD_LIBRARY_PATH=/opt/lab/lib XTABLES_LIBDIR=/opt/lab/lib/xtables
exec /opt/lab/libexec/{command} "$@"
"""


def bundle(system=DEFAULT):
    """The container runtime and iptables are the system's own, since they load its libraries."""
    unpacked, etcd, kubernetes = debian.system(system) / "bundled", programs.etcd(), programs.kubernetes()
    packaged = programs.packaged()
    # One image for all, as the release mirror serves one.
    busybox = debian.system() / "bundled/bin/busybox"

    def build(folder):
        sources = [*etcd.iterdir(), *(kubernetes / name for name in KUBERNETES), *(unpacked / path for path in RUNTIME)]
        _link([*sources, *packaged.iterdir()], folder / "bin")
        _link((unpacked / "usr/lib/cni").iterdir(), folder / "cni")
        _link([unpacked / "usr/sbin/conntrack", unpacked / "usr/sbin/xtables-nft-multi"], folder / "libexec")
        shutil.copytree(next(unpacked.glob("usr/lib/*-linux-gnu")), folder / "lib", symlinks=True)
        for name, command in WRAPPED.items():
            write(folder / "bin" / name, WRAPPER.format(command=command), 0o755)
        write(folder / "images/busybox.tar", _image(busybox))
        machine.require("zstd")
        call("zstd", "--quiet", folder / "images/busybox.tar")

    systems = (unpacked.parent.name, debian.system().name)
    recipe = (systems, etcd.name, programs.KUBERNETES, programs.PACKAGED, Path(__file__).read_text())
    return cached("bundle", recipe, build, f"assembling what k3s would bundle for {system}")


def _link(sources, folder):
    folder.mkdir()
    for source in sources:
        os.link(source.resolve(), folder / source.name)


def _image(busybox):
    """A one-layer image in `docker save` form. It sleeps by default, so it also serves as the sandbox image."""
    applets = {f"bin/{name}": "busybox" for name in call(busybox, "--list").stdout.split() if name != "busybox"}
    files = {"bin/busybox": busybox.read_bytes(), "etc/passwd": b"root:x:0:0:root:/:/bin/sh\n"}
    layer = _tar(files, links=applets, folders=["bin", "etc", "tmp"])
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    documents = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    return _tar({"layer.tar": layer} | documents, links={}, folders=[])


def _tar(files, links, folders):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:

        def add(name, kind, content=b"", target=""):
            member = tarfile.TarInfo(name)
            member.type, member.size, member.linkname = kind, len(content), target
            member.mode = 0o1777 if name == "tmp" else 0o755
            archive.addfile(member, io.BytesIO(content))

        for name in folders:
            add(name, tarfile.DIRTYPE)
        for name, content in files.items():
            add(name, tarfile.REGTYPE, content)
        for name, target in links.items():
            add(name, tarfile.SYMTYPE, target=target)
    return buffer.getvalue()
