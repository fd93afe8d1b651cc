"""`k3mesh kubeconfig`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from k3mesh.cli.common import AsJson, Component, Stack
from k3mesh.cli.deployed import stored
from k3mesh.cli.kubeconfig.merge import merge
from k3mesh.cli.kubeconfig.oidc import with_oidc
from k3mesh.phases.outcomes import Admin
from k3mesh.remote.report import Failure


def kubeconfig(
    context: Annotated[str | None, typer.Option(help="The context's name. By default the cluster's.")] = None,
    file: Annotated[Path | None, typer.Option(help="By default $KUBECONFIG, or else ~/.kube/config.")] = None,
    use: Annotated[bool, typer.Option("--use", help="Make it the current context, even if another is.")] = False,
    oidc: Annotated[bool, typer.Option("--oidc", help="Log in as yourself, through kubelogin.")] = False,
    stack: Stack = None,
    cluster: Component = None,
    as_json: AsJson = False,
) -> None:
    """Add the cluster's admin login to your kubeconfig, or refresh it there. No other cluster's entry is touched."""
    if context is not None and not context.strip():
        raise typer.BadParameter("give it a name, like prod", param_hint="--context")
    listed = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    files = [path.expanduser() for path in ([file] if file else listed or [Path("~/.kube/config")])]
    with stored(stack, cluster, as_json=as_json) as found:
        plan, admin = found.bootstrapped().k3s, found.outcome("credentials", Admin)
        name = context or (f"{plan.name}-oidc" if oidc else plan.name)
        if oidc and not plan.oidc:
            raise Failure("The cluster has no identity provider. Set oidc in the stack file, and run pulumi up.")
        if admin is None:
            raise Failure(
                "The stack has no kubeconfig yet: pulumi up stopped before the servers were up. Run it again."
            )
        text = with_oidc(admin.kubeconfig, plan.oidc) if oidc and plan.oidc else admin.kubeconfig
        done = merge(text, files, name, use)
    if as_json:
        said = {"context": name, "file": str(done.file), "changed": done.changed, "current": done.current}
        typer.echo(json.dumps(said | {"expires": None if oidc else admin.expires.isoformat()}))
        return
    verb = "is now in" if done.changed else "was already up to date in"
    lasts = "It needs kubelogin." if oidc else f"Its certificate lasts until {admin.expires:%Y-%m-%d}."
    typer.echo(f"The context {name} {verb} {done.file}. {lasts}")
    if not done.current:
        typer.echo("Another context is the current one. Add --use to switch.")
