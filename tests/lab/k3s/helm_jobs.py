"""The Job that installs or deletes a HelmChart, and the objects that go with it."""

import base64
import hashlib
import json

from . import paths, pods
from .objects import binding, new

LABEL = "helmcharts.helm.cattle.io/chart"
HASH = "helmcharts.helm.cattle.io/configHash"
VALUES = "/config"
_BOOTSTRAP = {
    "hostNetwork": True,
    "nodeSelector": {"kubernetes.io/os": "linux", "node-role.kubernetes.io/control-plane": "true"},
    "tolerations": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}, *pods.ON_SERVERS_TOO],
}


def job_name(chart, action):
    return f"helm-{action}-{chart['metadata']['name']}"


def action_of(chart):
    return "delete" if "deletionTimestamp" in chart["metadata"] else "install"


def watched_secrets(chart, config):
    """The names of the Secrets whose content counts in the hash."""
    references = [entry for source in (chart, config) for entry in source.get("spec", {}).get("valuesSecrets", [])]
    return [entry["name"] for entry in references if entry.get("name") and not entry.get("ignoreUpdates")]


def role_binding(chart):
    name, namespace = chart["metadata"]["name"], chart["metadata"]["namespace"]
    return binding(f"helm-{namespace}-{name}", "cluster-admin", f"helm-{name}", namespace)


def plan(chart, config, secrets):
    """Returns the Job and what it needs. `config` is the HelmChartConfig or {}; `secrets` are the watched ones."""
    name, namespace, spec = chart["metadata"]["name"], chart["metadata"]["namespace"], chart["spec"]
    owner = {"apiVersion": chart["apiVersion"], "kind": "HelmChart", "name": name, "uid": chart["metadata"]["uid"]}
    owned = {"ownerReferences": [owner | {"controller": True}]}
    action = action_of(chart)
    data, sources = _values(name, [chart, config] if action == "install" else [])
    hashed = [data, *(secret.get("data", {}) for secret in secrets)]
    text = spec.get("chartContent", "") + "".join(key + part[key] for part in hashed for key in sorted(part))
    policy = config.get("spec", {}).get("failurePolicy") or spec.get("failurePolicy", "reinstall")
    labels = {"labels": {LABEL: name}}
    template = {
        "metadata": labels | {"annotations": {HASH: f"SHA256={hashlib.sha256(text.encode()).hexdigest().upper()}"}},
        "spec": _pod(chart, action, policy, sources),
    }
    job = {"backoffLimit": spec.get("backOffLimit", 1000), "template": template}
    values = new("v1", "Secret", f"chart-values-{name}", namespace, owned, type="helmcharts.helm.cattle.io/values")
    needs = [
        values | {"data": data},
        new("v1", "ServiceAccount", f"helm-{name}", namespace, owned),
        role_binding(chart),
    ]
    return new("batch/v1", "Job", job_name(chart, action), namespace, labels | owned, spec=job), needs


def _values(name, layers):
    """The data of the chart's own Secret, and the projected files, whose names sort by precedence."""
    data, own, others = {}, [], []
    for rank, layer in enumerate(layers):
        kind, spec = layer.get("kind"), layer.get("spec", {})
        texts = {
            "ValuesContent": spec.get("valuesContent"),
            "Values": spec.get("values") and json.dumps(spec["values"]),
        }
        for number, (field, text) in enumerate(texts.items()):
            if text:
                data[kind + field] = base64.b64encode(text.encode()).decode()
                own.append({"key": kind + field, "path": f"values-{rank}-{number:03}-{kind}-{field}.yaml"})
        number = len(texts)
        for entry in spec.get("valuesSecrets", []):
            keys = list(enumerate(entry.get("keys", []), number))
            number += len(keys)
            if items := [{"key": key, "path": f"values-{rank}-{n:03}-{kind}-ValuesSecret.yaml"} for n, key in keys]:
                others.append({"name": entry.get("name"), "optional": bool(entry.get("ignoreUpdates")), "items": items})
    secrets = [{"name": f"chart-values-{name}", "items": own}] if own else []
    return data, [{"secret": secret} for secret in secrets + others]


def _pod(chart, action, policy, sources):
    name, namespace, spec = chart["metadata"]["name"], chart["metadata"]["namespace"], chart["spec"]
    variables = {
        "NAME": name,
        "VERSION": spec.get("version", ""),
        "REPO": spec.get("repo", ""),
        "CHART_NAMESPACE": namespace,
        "CHART": (f"{name}/" if spec.get("repo") else "") + spec.get("chart", ""),
        "TARGET_NAMESPACE": spec.get("targetNamespace") or namespace,
        "FAILURE_POLICY": policy,
    }
    if "timeout" in spec:
        variables["TIMEOUT"] = spec["timeout"]
    if spec.get("bootstrap"):
        variables |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": 6443, "BOOTSTRAP": "true"}
    container = {
        "name": "helm",
        "command": [str(paths.HELM_JOB), "helm-job"],
        "args": _install_arguments(spec) if action == "install" else ["delete"],
        "env": pods.environment(**variables),
        "securityContext": pods.CONFINED,
        "volumeMounts": [{"name": "values", "mountPath": VALUES}, {"name": "tmp", "mountPath": "/tmp"}],
    }
    pod = {
        "restartPolicy": "OnFailure",
        "serviceAccountName": f"helm-{name}",
        "priorityClassName": "system-cluster-critical",
        "nodeSelector": {"kubernetes.io/os": "linux"},  # and no tolerations
        "securityContext": {"runAsNonRoot": True, "runAsUser": 1000},
        "containers": [container],
        "volumes": [{"name": "values", "projected": {"sources": sources}}, {"name": "tmp", "emptyDir": {}}],
    }
    folders = ["/usr", *pods.LIBRARIES, str(paths.HELM_JOB.parent)]
    return pods.with_host_folders(pod | (_BOOTSTRAP if spec.get("bootstrap") else {}), folders)


def _install_arguments(spec):
    words = ["install"]
    for field, flag in (("targetNamespace", "--namespace"), ("version", "--version")):
        words += [flag, spec[field]] if spec.get(field) else []
    for field, flag in (("createNamespace", "--create-namespace"), ("takeOwnership", "--take-ownership")):
        words += [flag] if spec.get(field) else []
    for key, value in sorted(spec.get("set", {}).items()):
        typed = isinstance(value, int) or value.lower() in ("true", "false", "null")
        words += ["--set" if typed else "--set-string", f"{key}={value}"]
    return words
