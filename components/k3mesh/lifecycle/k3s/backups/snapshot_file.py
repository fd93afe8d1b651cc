"""All that a snapshot's file can tell before etcd is touched."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ipaddress import ip_network
from pathlib import Path
from zipfile import BadZipFile

from k3mesh.lifecycle.k3s.bootstrap_data import BootstrapData, opened
from k3mesh.node.k3s import datastore
from k3mesh.plan.k3s import K3sPlan
from k3mesh.remote.report import Failure
from k3mesh.spec.kubernetes_values import Version

_CHECKSUM_BYTES = 32
_RANGE = rb"((?:\d{1,3}\.){3}\d{1,3}/\d\d?)"


def refusal(snapshot: Path, why: str) -> Failure:
    return Failure(f"{snapshot.name} {why} Nothing was changed.")


@contextmanager
def unzipped(snapshot: Path) -> Iterator[Path]:
    """With etcd-snapshot-compress, a snapshot is a zip archive of one file."""
    if snapshot.suffix != ".zip":
        yield snapshot
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            shutil.unpack_archive(snapshot, folder)
            (inner,) = (path for path in Path(folder).rglob("*") if path.is_file())
        except (shutil.ReadError, BadZipFile, ValueError):
            raise refusal(snapshot, "is not a zip archive of one snapshot.") from None
        yield inner


def checked(snapshot: Path, passwords: Sequence[str], plan: K3sPlan) -> BootstrapData:
    with unzipped(snapshot) as file:
        if not _is_whole(file):
            raise refusal(snapshot, "is damaged, or is no etcd snapshot: it does not end with its checksum.")
        sealed = datastore.bootstrap_data(str(file))
        if not sealed or not (data := opened(sealed, passwords)):
            raise refusal(
                snapshot,
                "opens with none of the server tokens that this stack knows. If it is another cluster's, build a new "
                "stack from it, with restoreFrom and that cluster's restoreSecrets.",
            )
        if misfit := next(_misfits(file, plan), None):
            raise refusal(snapshot, misfit)
    return data


def has(snapshot: Path, keys: bytes) -> bool:
    with unzipped(snapshot) as file:
        return datastore.newest(file, keys) is not None


def _is_whole(path: Path) -> bool:
    left, checksum = path.stat().st_size - _CHECKSUM_BYTES, hashlib.sha256()
    with path.open("rb") as file:
        while left > 0:
            checksum.update(piece := file.read(min(left, 2**20)))
            left -= len(piece)
        return file.tell() > 0 and file.read() == checksum.digest()


def _misfits(path: Path, plan: K3sPlan) -> Iterator[str]:
    """Objects are stored as protobuf, in which a text follows its field's number and its length."""

    def find(value: datastore.Value | None, pattern: bytes) -> str | None:
        found = value and re.search(pattern, value.content)
        return found[1].decode() if found else None

    node = datastore.newest(path, rb"/registry/minions/[a-z0-9.-]+")
    kubelet = find(node, rb":[\x06-\x1f](v1\.\d+\.\d+\+k3s\d+)")
    if kubelet and int(kubelet.split(".")[1]) > Version.parse(plan.version).minor:
        yield f"is from k3s {kubelet}, whose data {plan.version} cannot read. Set that version or a later one."
    pods = find(node, rb"\n[\x09-\x12]" + _RANGE)
    if pods and not ip_network(pods).overlaps(ip_network(plan.fixed["network.podCidr"])):
        yield f"has pods in {pods}. Set network.podCidr to the range that its cluster had."
    service_range = datastore.newest(path, rb"/registry/(?:servicecidrs/kubernetes|ranges/serviceips)")
    services = find(service_range, rb"[\n\x12][\x09-\x12]" + _RANGE)
    if services and services != plan.fixed["network.serviceCidr"]:
        yield f"has its Services in {services}. Set network.serviceCidr to that."
    if not plan.cni.comes_later and datastore.newest(path, rb"/registry/daemonsets/kube-system/cilium"):
        yield "has Cilium, which would run beside flannel. Set cni to what its cluster had."
