"""Values that Traefik's chart rejects, or that cannot work in a DaemonSet behind the balancers. Charts 34 to 41."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from k3mesh.plan.ingress import CHART_40_FROM, PING, IngressPlan
from k3mesh.plan.validation.findings import Caution, Finding
from k3mesh.spec.kubernetes_values import Version
from k3mesh.spec.problems import Problem, closest

_KEY = "ingress.values"
_LISTS = """
    additionalArguments additionalVolumeMounts env envFrom extraObjects tolerations topologySpreadConstraints volumes
"""
_OTHERS = """
    affinity api autoscaling certificatesResolvers commonLabels core deployment experimental gateway gatewayClass global
    hub image ingressClass ingressRoute livenessProbe logs metrics nodeSelector oci_meta ocsp persistence
    podDisruptionBudget podSecurityContext ports providers rbac readinessProbe resources securityContext service
    serviceAccount serviceAccountAnnotations startupProbe tlsOptions tlsStore tracing updateStrategy
    enabled fullnameOverride hostNetwork instanceLabelOverride nameOverride namespaceOverride offering_version
    priorityClassName versionOverride
"""
_OF_CHART_40 = (*_LISTS.split(), *_OTHERS.split())
_OF_OLDER_CHARTS, _OF_CHART_41 = ("globalArguments", "podSecurityPolicy"), ("log", "accessLog")
# The last patch release of each minor version that is known to have it.
_CHART_40_UNTIL = {33: 13, 34: 9, 35: 8, 36: 4}
_MOVED_UNDER_HTTP = ("middlewares", "redirections", "tls")
_SET_BY_THE_PLAN = re.compile(
    r"--(entrypoints\.(web|websecure|traefik)\.(address|proxyprotocol)|providers\.kubernetesingress\.ingressendpoint)"
)
_NO_ACME = "Traefik's built-in ACME cannot work in a DaemonSet"


def traefik_findings(ingress: IngressPlan | None, version: str) -> Iterator[Finding]:
    if ingress is None or ingress.controller != "traefik":
        return
    values, release = ingress.values, Version.parse(version)
    first, last = CHART_40_FROM.get(release.minor, 0), _CHART_40_UNTIL.get(release.minor, -1)
    yield from _key_findings(values, before_40=release.patch < first, is_40=first <= release.patch <= last)
    yield from _acme_findings(values, len(ingress.nodes))
    yield from _argument_findings(values.get("additionalArguments"))
    yield from _port_problems(ingress, before_40=release.patch < first)
    if _at(values, "image.tag") == "latest":
        yield Problem(f"{_KEY}.image.tag", "is latest, which the chart refuses. Pin a version, or remove it.")
    for key, own in (("namespaceOverride", "kube-system"), ("nameOverride", "traefik")):
        if values.get(key) and values[key] != own:
            yield Problem(f"{_KEY}.{key}", "hides Traefik's pods from up, which waits for them. Remove it.")
    no_effect = "has no effect, since each ingress node runs one pod. Set ingress.pools instead."
    if _at(values, "autoscaling.enabled") and not _at(values, "autoscaling.maxReplicas"):
        yield Problem(f"{_KEY}.autoscaling", "cannot scale a DaemonSet, and fails without maxReplicas. Remove it.")
    else:
        yield from (
            Caution(f"{_KEY}.{key}", no_effect)
            for key in ("autoscaling.enabled", "deployment.replicas")
            if _at(values, key)
        )
    shared = _at(values, "persistence.existingClaim") or _at(values, "persistence.accessMode") == "ReadWriteMany"
    if _at(values, "persistence.enabled") and not shared and len(ingress.nodes) > 1:
        text = "gives all pods one volume that only one node can mount, so the others may never start. Remove it."
        yield Caution(f"{_KEY}.persistence", text)


def _at(values: Any, path: str) -> Any:
    for step in path.split("."):
        values = values.get(step) if isinstance(values, Mapping) else None
    return values


def _entries(value: Any) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if isinstance(value, Mapping):
        yield from ((name, entry) for name, entry in value.items() if isinstance(entry, Mapping))


def _key_findings(values: Mapping[str, Any], *, before_40: bool, is_40: bool) -> Iterator[Finding]:
    """Charts before 39 ignore an unknown key and later ones fail, but k3s patches its copy of each."""
    known = (*_OF_CHART_40, *(_OF_OLDER_CHARTS if before_40 else () if is_40 else _OF_CHART_41))
    for key, value in values.items():
        path = f"{_KEY}.{key}"
        if value is None or "." in key:
            continue
        if key == "certResolvers" and value:
            yield Problem(path, f"is gone from the chart, and {_NO_ACME}. Use cert-manager.")
        elif key not in known:
            meant = closest(key, known)
            fix = f"Did you mean {meant}?" if meant else "Remove it."
            yield Caution(path, f"is not a value that k3mesh knows, so the chart may ignore or refuse it. {fix}")
        elif key in _LISTS.split() and not isinstance(value, list):
            yield Problem(path, "must be a list, or the chart refuses it. Put it in [ ].")


def _acme_findings(values: Mapping[str, Any], pods: int) -> Iterator[Finding]:
    path = f"{_KEY}.certificatesResolvers"
    for acme in (entry["acme"] for _, entry in _entries(values.get("certificatesResolvers")) if entry.get("acme")):
        by_dns = isinstance(acme, Mapping) and "dnschallenge" in map(str.lower, acme)
        if pods > 1 and not by_dns:
            yield Problem(path, f"{_NO_ACME}: a challenge reaches any pod, and only one can answer. Use cert-manager.")
        else:
            text = "makes each pod order its own certificates, anew when it restarts, until the CA's rate limit."
            yield Caution(path, f"{text} Use cert-manager.")


def _argument_findings(arguments: Any) -> Iterator[Finding]:
    path = f"{_KEY}.additionalArguments"
    for argument in map(str, arguments if isinstance(arguments, list) else ()):
        if ".acme." in argument:
            yield Problem(path, f"{_NO_ACME}, and the chart refuses it. Use cert-manager.")
        elif argument.lower() == "--ping=false":
            yield Problem(path, "--ping=false fails the balancers' health check. Remove it.")
        elif owned := _SET_BY_THE_PLAN.match(argument.lower()):
            yield Caution(path, f"{owned[0]} overrides what the balancers depend on. Remove it.")


def _port_problems(ingress: IngressPlan, *, before_40: bool) -> Iterator[Problem]:
    taken = {ingress.http.node_port: "web", ingress.https.node_port: "websecure", PING.port: "traefik"}
    for name, port in _entries(ingress.values.get("ports")):
        path, ours = f"{_KEY}.ports.{name}", name in taken.values()
        if port.get("redirectTo"):
            place = "redirections" if before_40 else "http.redirections"
            fix = f"Set {place}.entryPoint: {{to: websecure, scheme: https}} instead."
            yield Problem(f"{path}.redirectTo", f"is gone from the chart. {fix}")
        for key in (key for key in _MOVED_UNDER_HTTP if port.get(key) is not None and not before_40):
            yield Problem(f"{path}.{key}", f"has moved in this release's chart. Put it under ports.{name}.http.")
        udp = str(port.get("protocol")).upper() == "UDP"
        if ours and udp:
            yield Problem(f"{path}.protocol", "must be TCP, which the balancers forward. Remove it.")
        if ours and port.get("hostIP") not in (None, "", "0.0.0.0") and len(ingress.nodes) > 1:
            yield Problem(f"{path}.hostIP", "shuts out the balancers, which dial each node's mesh address. Remove it.")
        if not ours and not udp and isinstance(number := port.get("hostPort"), int) and number in taken:
            yield Problem(f"{path}.hostPort", f"{number} is taken by the entry point {taken[number]}. Pick another.")
