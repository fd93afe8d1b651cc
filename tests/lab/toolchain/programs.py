"""Pulumi and its Kubernetes plugin, etcd, Kubernetes, Traefik and CoreDNS."""

import re
import shutil
from pathlib import Path

from tests.lab.shell import call
from tests.lab.toolchain import conda
from tests.lab.toolchain.cache import cached

HERE = Path(__file__).parent
KUBERNETES = "1.34.3"
PACKAGED = ["traefik=3.7.1", "coredns=1.8.4"]
# Unoptimised, a program compiles in half the time.
UNOPTIMISED = "-gcflags=all=-N -l -dwarf=false"
ETCD = {
    "etcd": "go.etcd.io/etcd/server/v3",
    "etcdctl": "go.etcd.io/etcd/etcdctl/v3",
    "etcdutl": "go.etcd.io/etcd/etcdutl/v3",
}


def kubernetes():
    """The folder of kubectl, kubelet and the control plane."""
    specs = [f"kubernetes-{part}={KUBERNETES}" for part in ("server", "node", "client")]
    return conda.packages("kubernetes", *specs) / "bin"


def helm():
    return conda.packages("helm", "kubernetes-helm=4.2.0") / "bin/helm"


def seaweedfs():
    return conda.packages("seaweedfs", "seaweedfs=4.18") / "bin/weed"


def packaged():
    """The folder of traefik and coredns."""
    return conda.packages("packaged", *PACKAGED) / "bin"


def etcd():
    """The folder of etcd, etcdctl and etcdutl."""

    def build(folder):
        for name, package in ETCD.items():
            go_build("etcd", folder / name, package)

    return cached("etcd", module("etcd"), build, "compiling etcd, about two minutes")


def pulumi():
    """The Pulumi CLI, with its Python language host beside it. One on PATH wins."""
    if found := shutil.which("pulumi"):
        return Path(found)
    version = re.search(r"github.com/pulumi/pulumi/pkg/v3 (\S+)", (HERE / "pulumi/go.mod").read_text())[1]
    flags = [UNOPTIMISED, f"-ldflags=-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version={version}"]
    language_host = "pulumi-sdk-python=3.125.0"

    def build(folder):
        for program in (conda.packages("pulumi-python", language_host) / "bin").glob("pulumi-language-python*"):
            shutil.copy(program, folder)
        go_build("pulumi", folder / "pulumi", *flags, "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi")

    doing = "compiling the Pulumi CLI, about six minutes; with a pulumi on PATH this is left out"
    return cached("pulumi", (module("pulumi"), flags, language_host), build, doing) / "pulumi"


def kubernetes_plugin():
    """Pulumi's Kubernetes plugin, from the newest source that is served as a Go module."""
    name, program = "pulumi-kubernetes", "pulumi-resource-kubernetes"
    flags = [UNOPTIMISED, "-ldflags=-X github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version=v4.24.1"]
    recipe = (module(name), (HERE / name / "main.go").read_text(), flags)
    doing = "compiling Pulumi's Kubernetes plugin, about nine minutes; with one installed this is left out"
    return cached(name, recipe, lambda folder: go_build(name, folder / program, *flags, "."), doing) / program


def module(name):
    return [(HERE / name / file).read_text() for file in ("go.mod", "go.sum")]


def go_build(name, output, *arguments):
    variables = ["CGO_ENABLED=0", "GOTOOLCHAIN=auto", "GOWORK=off"]
    call("env", *variables, go(), "build", "-buildvcs=false", "-o", output, *arguments, cwd=HERE / name)


def go():
    """Any Go from 1.21 on fetches the version that a go.mod asks for."""
    found = shutil.which("go")
    if found and int(re.search(r"go1\.(\d+)", call(found, "version", cwd="/").stdout)[1]) >= 21:
        return found
    return conda.packages("go", "go=1.26") / "bin/go"
