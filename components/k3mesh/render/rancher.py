"""Values for the charts of Rancher and cert-manager."""

from typing import Any

from k3mesh.plan.charts.rancher import RancherPlan
from k3mesh.render.packaged import overlaid

# Not the chart's default name, under which cert-manager may have left a Secret of its own.
SUPPLIED_SECRET = "tls-rancher-supplied"
CA_SECRET, CA_KEY = "tls-ca", "cacerts.pem"


def cert_manager_values() -> dict[str, Any]:
    return {
        # Without `keep`, an uninstall would delete every Certificate and Issuer in the cluster.
        "crds": {"enabled": True, "keep": True},
        # This hook holds the job until the webhook answers, which Rancher's Issuer needs.
        "startupapicheck": {"enabled": True, "timeout": "5m"},
    }


def rancher_values(plan: RancherPlan, *, private_ca: bool) -> dict[str, Any]:
    spec = plan.spec
    tls = {"source": "rancher", "secretName": "tls-rancher-ingress"}
    values: dict[str, Any] = {
        "hostname": spec.hostname,
        "replicas": plan.replicas,
        "ingress": {"ingressClassName": plan.ingress_class, "tls": tls},
        "privateCA": private_ca,
        # In strict mode agents trust only a CA that Rancher holds, and it holds no public one.
        "agentTLSMode": "strict" if spec.tls == "rancher" or private_ca else "system-store",
    }
    if spec.tls == "supplied":
        tls |= {"source": "secret", "secretName": SUPPLIED_SECRET}
    if account := spec.lets_encrypt:
        # The Issuer keeps its name, so only a new Secret makes cert-manager ask the new authority.
        tls |= {"source": "letsEncrypt", "secretName": f"tls-rancher-letsencrypt-{account.environment}"}
        values["letsEncrypt"] = account.model_dump() | {"ingress": {"class": plan.ingress_class}}
    return overlaid(values, spec.values)
