"""Bind the identity provider's admin groups to cluster-admin."""

from k3mesh.kube.client import Kube
from k3mesh.plan.k3s import OIDC_PREFIX
from k3mesh.spec import Oidc

_RBAC, _NAME = "rbac.authorization.k8s.io", "k3mesh-oidc-admins"
_BINDINGS = f"/apis/{_RBAC}/v1/clusterrolebindings"


def bind(kube: Kube, oidc: Oidc | None) -> None:
    groups = oidc.admin_groups if oidc else ()
    subjects = [{"apiGroup": _RBAC, "kind": "Group", "name": OIDC_PREFIX + group} for group in groups]
    if not subjects:
        kube.request("DELETE", f"{_BINDINGS}/{_NAME}", expect=[404])
    elif kube.request("PATCH", f"{_BINDINGS}/{_NAME}", {"subjects": subjects}, expect=[404])[0] == 404:
        role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "cluster-admin"}
        kube.request("POST", _BINDINGS, {"metadata": {"name": _NAME}, "roleRef": role, "subjects": subjects})
