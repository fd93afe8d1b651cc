"""Verdicts on where hosts and Nodes have moved away from the plan."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from k3mesh.diagnose.doctor.case import Case
from k3mesh.diagnose.doctor.facts import HostFacts
from k3mesh.diagnose.doctor.finding import RECONCILE, Code, Finding
from k3mesh.kube.drain import CORDONED
from k3mesh.lifecycle.k3s.labels import node_patch
from k3mesh.node.host.selinux import with_k3s_config
from k3mesh.plan.hetzner.failover import HetznerFailover
from k3mesh.render.k3s import UNITS
from k3mesh.render.keepalived import WATCH_CONFIG
from k3mesh.render.service import FIREWALL_UNIT, File, Service
from k3mesh.spec.problems import abridge


def fingerprint(file: File) -> tuple[str, int]:
    return hashlib.sha256(file.content.encode()).hexdigest(), file.mode


def hosts(case: Case) -> Iterator[Finding]:
    for name, facts in case.facts.hosts.items():
        if name not in case.blank:
            yield from (Finding(code, (name,), cause, fix) for code, cause, fix in _host(case, name, facts))


def _files(service: Service, facts: HostFacts) -> Sequence[File]:
    if service.unit not in UNITS.values() or not facts.selinux:
        return service.files
    return [File.model_validate(file) for file in with_k3s_config(service.for_host())["files"]]


def _host(case: Case, name: str, facts: HostFacts) -> Iterator[tuple[Code, str, str]]:
    right: dict[str, set[tuple[str, int]]] = defaultdict(set)
    for file in (file for service in case.wanted(name) for file in _files(service, facts)):
        right[file.path].add(fingerprint(file))
    for file in case.desired.setup_files(name):
        # The host reads it as text.
        right[file.path].add(fingerprint(file.model_copy(update={"content": re.sub(r"\r\n?", "\n", file.content)})))
    if isinstance(case.job.balancers.failover, HetznerFailover) and not case.job.hetzner:
        # It holds the Hetzner token, which a doctor without the stack does not have.
        right.pop(WATCH_CONFIG, None)
    there = facts.files or {}
    wrong = {path: there.get(path) for path in right if facts.files is not None and there.get(path) not in right[path]}
    if wrong:
        faults = (f"{path} {_difference(seen, right[path])}" for path, seen in wrong.items())
        keep = "To keep an edit, put it in the stack file. After an upgrade of k3mesh, pulumi up is enough."
        yield Code.DRIFT_FILES, f"Not as k3mesh renders it: {abridge(faults)}.", f"{RECONCILE} {keep}"

    units = facts.units or {}
    # A unit whose file is gone cannot be enabled.
    faults_of_units = [
        f"{unit} is still owed a {seen.owed}" if seen.owed else f"{unit} is disabled, and would not start at boot"
        for unit, seen in units.items()
        if (seen.owed or not seen.enabled) and not any(path.endswith(f"/{unit}") for path in wrong)
    ]
    if faults_of_units:
        yield Code.DRIFT_UNITS, f"{abridge(faults_of_units)}.", RECONCILE
    if not facts.release_is_current:
        yield Code.DRIFT_VERSION, f"Its k3s binary or images are not those of {case.job.k3s.version}.", RECONCILE
    if facts.firewall in ("missing", "changed"):
        how = "is gone, so the cluster's ports are open" if facts.firewall == "missing" else "differs from its file"
        fix = f"Run systemctl restart {FIREWALL_UNIT} there. Keep rules of your own in another table."
        yield Code.DRIFT_FIREWALL, f"The nftables table inet k3mesh {how}.", fix
    if foreign := [path for path in facts.config_files if path not in right]:
        cause = f"k3s also reads {abridge(foreign)}, which k3mesh did not write and which can override the plan."
        yield Code.DRIFT_FOREIGN_CONFIG, cause, "Move the settings to k3s in the stack file, and delete the file."


def _difference(seen: tuple[str, int] | None, right: set[tuple[str, int]]) -> str:
    if seen is None:
        return "is missing"
    return f"has the mode {seen[1]:o}" if seen[0] in (checksum for checksum, _ in right) else "differs"


def labels(case: Case) -> Iterator[Finding]:
    for name, node in (case.nodes or {}).items():
        if name not in case.job.k3s.nodes and CORDONED in node["metadata"].get("annotations", {}):
            cause = "It takes no new pods: k3mesh cordoned it for a removal that did not finish."
            fix = "Run pulumi up, which says what stops that. To keep the node, put it back in the stack file first."
            yield Finding(Code.DRIFT_LABELS, (name,), cause, fix)
        if name not in case.job.access.logins or name not in case.job.k3s.nodes:
            continue
        if patch := node_patch(node, case.job.k3s.nodes[name]):
            before, after = node["spec"].get("taints", []), patch["spec"]["taints"]
            taints = [taint["key"] for taint in (*before, *after) if (taint in before) != (taint in after)]
            faults = [f"the label {key}" for key in patch["metadata"]["labels"]]
            faults += [f"the taint {key}" for key in dict.fromkeys(taints)]
            faults += ["a cordon that a drain left"] if "unschedulable" in patch["spec"] else []
            cause = f"Its Node differs from the plan in {abridge(faults) or 'the list of what k3mesh manages'}."
            yield Finding(Code.DRIFT_LABELS, (name,), cause, RECONCILE)
