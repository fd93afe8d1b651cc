"""`k3mesh reboot` and `k3mesh patch`."""

import json
from typing import Annotated

import typer

from k3mesh.cli.common import AsJson, Component, Stack, Yes, ask
from k3mesh.cli.deployed import deployed
from k3mesh.lifecycle import patch as patching, reboot as rebooting
from k3mesh.node.host.updates import Updates
from k3mesh.spec.problems import abridge

Nodes = Annotated[list[str] | None, typer.Argument(help="By default every online host.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")]


def reboot(
    nodes: Nodes = None,
    stack: Stack = None,
    cluster: Component = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Drain, reboot and uncordon hosts one at a time, never at the cost of etcd's quorum."""
    with deployed(stack, cluster) as job:

        def agree(hosts: list[str]) -> None:
            if not dry_run:
                ask(f"To reboot in {job.k3s.name}, one at a time: {', '.join(hosts)}.", yes)

        hosts = rebooting.reboot(job, [name.lower() for name in nodes or ()], agree, dry_run=dry_run)
    said = f"{'Would reboot, one at a time:' if dry_run else 'Rebooted'} {', '.join(hosts)}."
    typer.echo(json.dumps({"wouldReboot" if dry_run else "rebooted": hosts}) if as_json else said)


def patch(
    nodes: Nodes = None,
    stack: Stack = None,
    cluster: Component = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Upgrade the hosts' packages one host at a time, and reboot those that then need it."""
    with deployed(stack, cluster) as job:

        def agree(pending: patching.ByHost) -> None:
            if (lines := _lines(pending, _PENDING)) and not dry_run:
                ask(f"To patch in {job.k3s.name}, one at a time and with a reboot where needed:\n{lines}", yes)

        found = patching.patch(job, [name.lower() for name in nodes or ()], agree, dry_run=dry_run)
    said = _lines(found, _PENDING if dry_run else _DONE) or "There is nothing to upgrade, and no host needs a reboot."
    typer.echo(json.dumps({"pending" if dry_run else "patched": found}) if as_json else said)


_PENDING, _DONE = ("upgrade", "reboot"), ("upgraded", "rebooted")


def _lines(hosts: patching.ByHost, verbs: tuple[str, str]) -> str:
    def parts(found: Updates) -> list[str]:
        upgrade = [f"{verbs[0]} {abridge(found['packages'])}"] if found["packages"] else []
        return [*upgrade, f"{verbs[1]}, since {found['reboot']}"] if found["reboot"] else upgrade

    return "\n".join(f"{name}: {'; '.join(parts(found))}" for name, found in hosts.items() if parts(found))
