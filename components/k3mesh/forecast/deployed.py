"""A plan against a stored cluster: the forecast behind `k3mesh plan --deployed`, a preview and the end of an `up`."""

from k3mesh.forecast.change import Change
from k3mesh.forecast.checks import changed_tokens
from k3mesh.forecast.hetzner import AtHetzner
from k3mesh.forecast.steps import Forecast, forecast
from k3mesh.forecast.stored import StoredCluster
from k3mesh.phases.jobs import ClusterJob, ResizeJob
from k3mesh.phases.outcomes import Generated, KnownHosts
from k3mesh.plan import Plan, build_plan
from k3mesh.plan.build import with_offline
from k3mesh.plan.credentials import Tokens


def against(outline: Plan, stored: StoredCluster, tokens: Tokens | None = None) -> tuple[Plan, Forecast]:
    """The plan with the addresses that Hetzner has assigned, and what it takes to get there.

    Without `tokens`, the secrets are taken to be as they were.
    """
    job, hetzner = stored.record, AtHetzner.among(stored.at_hetzner)
    known = stored.outcome("preflight", KnownHosts) or KnownHosts()
    down = [node.name for node in outline.nodes if node.name in known.down and node.pool.allow_offline]
    spec = with_offline(outline.spec, down)
    shown = compared = build_plan(spec) if down else outline
    if outline.hetzner:
        shown = build_plan(spec, hetzner.provisioned(job, outline.hetzner, stand_ins=False))
        compared = build_plan(spec, hetzner.provisioned(job, outline.hetzner, stand_ins=True))
    unfinished = stored.unfinished if stored.component else []
    change = Change(job, compared, tokens)
    found = forecast(change, finished=not unfinished, rotates=_rotates(outline, stored, job))
    found.problems[:0] = hetzner.refusals(outline.hetzner)
    found.problems += changed_tokens(change, job.tokens, tokens) if job and tokens else ()
    if unfinished and not found.steps and not found.problems:
        # The record is written before the hosts are as it says, so the steps are those since the last good run.
        good = stored.verified
        found.steps = forecast(
            Change(good, compared, tokens), finished=False, rotates=_rotates(outline, stored, good)
        ).steps
    resized = stored.job("resize", ResizeJob)
    last_steps = hetzner.last_steps(compared, resized.types if resized else {})
    found.steps = [*hetzner.first_steps(compared), *found.steps, *last_steps]
    if unfinished and stored.phases:
        found.notes.append(
            f"The last pulumi up left undone: {', '.join(unfinished)}. The next resumes where it stopped."
        )
    return shown, found


def _rotates(plan: Plan, stored: StoredCluster, job: ClusterJob | None) -> bool:
    """Also if the new secrets are made already, but are not yet those of `job`."""
    if not job or not (made := stored.outcome("secrets", Generated)):
        return False
    begun = bool(made.rotations) and job.tokens.client_ca_seed != made.rotations[0].seed
    return begun or plan.spec.rotate not in (0, made.rotate)
