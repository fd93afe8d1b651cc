"""HelmChart and HelmChartConfig, with the fields of helm-controller 0.17.2."""

from .objects import new

GROUP = "helm.cattle.io"
VERSION = f"{GROUP}/v1"

_TEXT, _SWITCH = {"type": "string"}, {"type": "boolean"}
_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}


def _object(**properties):
    return {"type": "object", "properties": properties}


def _list(items):
    return {"type": "array", "items": items}


def _each(names, schema):
    return dict.fromkeys(names.split(), schema)


_CONFIG = _object(
    values=_ANYTHING,
    valuesContent=_TEXT,
    valuesSecrets=_list(_object(name=_TEXT, keys=_list(_TEXT), ignoreUpdates=_SWITCH)),
    failurePolicy=_TEXT | {"enum": ["abort", "reinstall"], "default": "reinstall"},
)
_CHART = _object(
    **_CONFIG["properties"],
    **_each("chart chartContent helmVersion jobImage repo repoCA targetNamespace timeout version", _TEXT),
    **_each("authPassCredentials bootstrap createNamespace insecureSkipTLSVerify plainHTTP takeOwnership", _SWITCH),
    **_each("authSecret dockerRegistrySecret repoCAConfigMap", _object(name=_TEXT)),
    **_each("podSecurityContext securityContext", {"type": "object"} | _ANYTHING),
    backOffLimit={"type": "integer", "format": "int32"},
    driver=_TEXT | {"enum": ["secret", "configmap"], "default": "secret"},
    set={"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": True}},
)
_STATUS = _object(jobName=_TEXT, conditions=_list(_object(**_each("type status reason message", _TEXT))))


def definitions():
    return [_definition("HelmChart", spec=_CHART, status=_STATUS), _definition("HelmChartConfig", spec=_CONFIG)]


def _definition(kind, **parts):
    plural = f"{kind.lower()}s"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": _object(**parts)}}
    if "status" in parts:
        version["subresources"] = {"status": {}}
    spec = {"group": GROUP, "names": {"kind": kind, "plural": plural}, "scope": "Namespaced", "versions": [version]}
    return new("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{GROUP}", spec=spec)
