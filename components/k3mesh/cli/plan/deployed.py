"""A stack file against its deployed stack."""

import json
from collections.abc import Mapping

from k3mesh.cli.plan.hetzner_changes import AtHetzner
from k3mesh.cli.pulumi_cli import ask_pulumi
from k3mesh.cli.stack_state import StoredCluster, clusters_in, the_one
from k3mesh.forecast.change import Change
from k3mesh.forecast.steps import Forecast, forecast
from k3mesh.phases.jobs import ResizeJob
from k3mesh.phases.outcomes import Generated, KnownHosts
from k3mesh.plan import Plan, build_plan
from k3mesh.plan.build import with_offline

_UNSEEN = (
    "This compares the stack file with the last pulumi up, and asks no host. It cannot see live health or drift "
    "(k3mesh doctor), changed secrets, how far an interrupted up got, what another k3mesh version writes differently, "
    "or Kubernetes resources (pulumi preview)."
)


def against_export(outline: Plan, export: str, cluster: str | None) -> tuple[Plan, Forecast]:
    """The plan with the addresses that Hetzner has assigned, and what it takes to get there."""
    clusters = clusters_in(export)
    stored = the_one(clusters, cluster or (outline.spec.name if clusters[1:] else None)) if clusters else None
    stored = stored or StoredCluster("", {})
    job = stored.record
    hetzner = AtHetzner.among(
        json.loads(export)["deployment"].get("resources") or [] if clusters else [], stored.component
    )
    known, made = stored.outcome("preflight", KnownHosts) or KnownHosts(), stored.outcome("secrets", Generated)
    down = [node.name for node in outline.nodes if node.name in known.down and node.pool.allow_offline]
    spec = with_offline(outline.spec, down)
    shown = compared = build_plan(spec) if down else outline
    if outline.hetzner:
        shown = build_plan(spec, hetzner.provisioned(job, outline.hetzner, stand_ins=False))
        compared = build_plan(spec, hetzner.provisioned(job, outline.hetzner, stand_ins=True))
    unfinished = stored.unfinished if clusters else []
    found = forecast(
        Change(job, compared), finished=not unfinished, rotates=bool(made and spec.rotate not in (0, made.rotate))
    )
    found.problems[:0] = hetzner.refusals(outline.hetzner)
    resized = stored.job("resize", ResizeJob)
    last_steps = hetzner.last_steps(compared, resized.types if resized else {})
    found.steps = [] if found.problems else [*hetzner.first_steps(compared), *found.steps, *last_steps]
    if unfinished:
        found.notes.append(f"The last pulumi up left undone: {', '.join(unfinished)}. The next also does what it owes.")
    found.notes.append(_UNSEEN)
    return shown, found


def stack_settings(stack: str | None) -> Mapping[str, str]:
    """With secrets decrypted. Empty if Pulumi cannot give them."""
    listed = json.loads(ask_pulumi(stack, "config", "--json", "--show-secrets") or "{}")
    return {key: entry.get("value", "") for key, entry in listed.items()}
