"""Login settings with which the API server would not start, or would admit nobody."""

from collections.abc import Iterable, Iterator

from k3mesh.plan.flags import Flags, listed, split_argument
from k3mesh.plan.k3s import OIDC_PREFIX
from k3mesh.plan.validation.findings import Caution, Finding
from k3mesh.spec import Oidc, Problem


def oidc_findings(oidc: Oidc | None, pool_flags: Iterable[Flags]) -> Iterator[Finding]:
    if oidc is None:
        return
    for flags in pool_flags:
        arguments = (split_argument("kube-apiserver-arg", item) for item in listed(flags, "kube-apiserver-arg"))
        own = {f"https://kubernetes.default.svc.{flags.get('cluster-domain', 'cluster.local')}"}
        if oidc.issuer in own | {one.value for one in arguments if one.name == "service-account-issuer"}:
            yield Problem("oidc.issuer", "is the issuer of the cluster's own service accounts. Give your provider's.")
    for group in oidc.admin_groups:
        if group.startswith(OIDC_PREFIX):
            yield Caution("oidc.adminGroups", f"{group} becomes {OIDC_PREFIX}{group}. Name it as the provider does.")
        if "," in group and "=" not in group:
            yield Caution("oidc.adminGroups", f"{group} is taken for one group. For several, write a list.")
