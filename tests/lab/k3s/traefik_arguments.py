"""Traefik's command line, as its chart writes it, less the CRD provider and the check for new versions."""

from .process import Failure
from .traefik_values import pick

_INGRESS = "providers.kubernetesingress"


def arguments(values, namespace):
    options = {
        "global.checkNewVersion": False,
        "api.dashboard": True,
        "ping": True,
        "metrics.prometheus": True,
        "metrics.prometheus.entrypoint": "metrics",
        **_provider(values, namespace),
        "log.level": pick(values, "logs.general.level", "").upper(),
        "accesslog": pick(values, "logs.access.enabled") or None,
    }
    for name in sorted(values["ports"]):
        options |= {f"entryPoints.{name}.{key}": value for key, value in _entry_point(name, values["ports"]).items()}
    extra = values.get("additionalArguments", [])
    if values["deployment"]["kind"] == "DaemonSet" and any(".acme." in word for word in extra):
        raise Failure("ACME functionality is not supported when running Traefik as a DaemonSet")
    return [f"--{key}={_text(value)}" for key, value in options.items() if value not in (None, "", [])] + extra


def _text(value):
    if isinstance(value, bool):
        return str(value).lower()
    return ",".join(value) if isinstance(value, list) else str(value)


def _provider(values, namespace):
    given = pick(values, "providers.kubernetesIngress", {})
    options = {_INGRESS: True, f"{_INGRESS}.allowEmptyServices": given.get("allowEmptyServices")}
    override = pick(given, "publishedService.pathOverride")
    if pick(given, "publishedService.enabled") and (override or pick(values, "service.enabled")):
        options[f"{_INGRESS}.ingressendpoint.publishedservice"] = override or f"{namespace}/traefik"
    return options | _under(f"{_INGRESS}.ingressendpoint", given.get("ingressEndpoint", {}))


def _entry_point(name, ports):
    port = ports[name]
    options = {
        "address": f":{port['port']}/tcp",
        "asDefault": port.get("asDefault") or None,
        "http.tls": pick(port, "http.tls.enabled") or None,
    }
    for part in ("forwardedHeaders", "proxyProtocol"):
        options |= _under(part, {key: value for key, value in port.get(part, {}).items() if value})
    for part, timeouts in port.get("transport", {}).items():
        options |= _under(f"transport.{part}", timeouts)
    if redirection := pick(port, "http.redirections.entryPoint"):
        options |= _under("http.redirections.entryPoint", _redirection(name, redirection, ports))
    return options


def _redirection(name, given, ports):
    target = ports.get(given.get("to"))
    refusal = f"ERROR: Cannot redirect {name} to {given.get('to')}"
    if not target:
        raise Failure(f"{refusal}: entryPoint not found")
    if pick(target, "http.tls.enabled") and given.get("scheme", "https") != "https":
        raise Failure(f"{refusal} without setting scheme to https")
    return given | {"to": f":{target.get('exposedPort', '')}"}


def _under(prefix, options):
    return {f"{prefix}.{key}": value for key, value in options.items()}
