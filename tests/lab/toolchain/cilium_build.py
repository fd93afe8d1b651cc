"""Cilium, from its Go module: its programs, its chart, and an image like the one that its makers publish."""

import hashlib
import json
import shutil
from pathlib import Path

from tests.lab import compiler
from tests.lab.shell import call, write
from tests.lab.systems import NATIVE
from tests.lab.toolchain import machine, programs
from tests.lab.toolchain.cache import cached

VERSION = "1.20.5"
MODULE = "github.com/cilium/cilium"
PROGRAMS = {
    "cilium-agent": "daemon",
    "cilium-operator-generic": "operator",
    "cilium-dbg": "cilium-dbg",
    "cilium-health": "cilium-health",
    "cilium-health-responder": "cilium-health/responder",
    "cilium-mount": "tools/mount",
    "cilium-sysctlfix": "tools/sysctlfix",
    "cilium-cni": "plugins/cilium-cni",
}
PACKAGES = ["bpftool", "iproute2", "iptables", "ipset", "kmod", "mount", "containernetworking-plugins"]
UNUSED = ["/usr/share/doc/*", "/usr/share/man/*", "/usr/share/locale/*"]
SCRIPTS = [
    "images/cilium/init-container.sh",
    *(f"plugins/cilium-cni/{name}.sh" for name in ("install-plugin", "cni-uninstall")),
]
OCI = "application/vnd.oci.image"


def source(version=VERSION):
    found = call(programs.go(), "mod", "download", "-json", f"{MODULE}@v{version}", cwd="/")
    return Path(json.loads(found.stdout)["Dir"])


def chart(version=VERSION):
    return source(version) / "install/kubernetes/cilium"


def binaries():
    stamp = f'-X "{MODULE}/pkg/version.ciliumVersion={VERSION} lab"'
    flags = ["-tags=osusergo,ipam_provider_operator", f"-ldflags=-s -w {stamp}"]

    def build(folder):
        for name, package in PROGRAMS.items():
            programs.go_build("cilium", folder / name, *flags, f"{MODULE}/{package}")

    return cached("cilium", (programs.module("cilium"), flags, PROGRAMS), build, "compiling Cilium, about ten minutes")


def published():
    """A folder for `tests.lab.registry`, with the chart and one image for both the agent and the operator.

    It has no Envoy, which is not written in Go, and its clang is a client of `tests.lab.compiler`.
    """
    built = binaries()

    def build(folder):
        call(programs.helm(), "package", chart(), "--destination", folder)
        call(programs.helm(), "repo", "index", folder)
        _root(folder / "root", built)
        call("tar", "--create", "--numeric-owner", "--file", folder / "layer", "--directory", folder / "root", ".")
        shutil.rmtree(folder / "root")
        layer = _blob(folder / "layer", "layer.v1.tar")
        config = {
            "architecture": NATIVE,
            "os": "linux",
            "config": {"Env": ["PATH=/usr/sbin:/usr/bin", "INITSYSTEM=SYSTEMD", "GOMAXPROCS=1", "GOGC=300"]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        }
        write(folder / "config", json.dumps(config))
        parts = {"config": _blob(folder / "config", "config.v1+json"), "layers": [layer]}
        write(
            folder / "manifest.json", json.dumps({"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json"} | parts)
        )

    return cached(
        "cilium-image", (built.name, PACKAGES, UNUSED, SCRIPTS, compiler.CLIENT), build, "assembling Cilium's image"
    )


def _root(root, built):
    machine.require("mmdebstrap", "/usr/share/keyrings/debian-archive-keyring.gpg")
    options = [f"--include={','.join(PACKAGES)}", *(f"--dpkgopt=path-exclude={pattern}" for pattern in UNUSED)]
    call("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=essential", *options, "trixie", root)
    places = {built / name: "opt/cni/bin" if name == "cilium-cni" else "usr/bin" for name in PROGRAMS}
    places |= {source() / script: "" for script in SCRIPTS} | {root / "usr/lib/cni/loopback": "cni"}
    for file, place in places.items():
        call("install", "-D", "--target-directory", root / place, file)
    write(root / "usr/bin/clang", compiler.CLIENT, 0o755)
    shutil.copytree(source() / "bpf", root / "var/lib/cilium/bpf", ignore=shutil.ignore_patterns("tests"))
    for unused in ("usr/lib/cni", "dev"):
        shutil.rmtree(root / unused)


def _blob(file, kind):
    with file.open("rb") as stream:
        digest = f"sha256:{hashlib.file_digest(stream, 'sha256').hexdigest()}"
    size = file.rename(file.with_name(digest)).stat().st_size
    return {"mediaType": f"{OCI}.{kind}", "digest": digest, "size": size}
