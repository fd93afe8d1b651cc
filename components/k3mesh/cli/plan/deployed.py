"""A stack file against its deployed stack."""

import json
from collections.abc import Iterator, Mapping

from k3mesh.cli.pulumi_cli import ask_pulumi
from k3mesh.cli.stack_state import clusters_in, the_one
from k3mesh.forecast.deployed import against
from k3mesh.forecast.hetzner import AtHetzner
from k3mesh.forecast.steps import Forecast
from k3mesh.forecast.stored import StoredCluster
from k3mesh.plan import Plan
from k3mesh.plan.hetzner.machines import HetznerPlan
from k3mesh.spec import Problem

_UNSEEN = (
    "This compares the stack file with the last pulumi up, and asks no host. It cannot see live health or drift "
    "(k3mesh doctor), how far an interrupted up got, or changed secrets, what another k3mesh version writes "
    "differently, and Kubernetes resources (pulumi preview)."
)


def against_export(outline: Plan, export: str, cluster: str | None) -> tuple[Plan, Forecast]:
    """The plan with the addresses that Hetzner has assigned, and what it takes to get there."""
    clusters = clusters_in(export)
    stored = the_one(clusters, cluster or (outline.spec.name if clusters[1:] else None)) if clusters else None
    shown, found = against(outline, stored or StoredCluster("", {}))
    if stored and stored.at_hetzner and outline.hetzner:
        found.problems[:0] = _frozen(AtHetzner.among(stored.at_hetzner), outline.hetzner)
    found.steps = [] if found.problems else found.steps
    found.notes.append(_UNSEEN)
    return shown, found


def _frozen(existing: AtHetzner, wanted: HetznerPlan) -> Iterator[Problem]:
    """What `HetznerMachines` refuses by itself in a preview."""
    # Imported here, since it loads Pulumi's SDK.
    from k3mesh.resources.hetzner.advice import frozen_edit, zone_change

    made = {name: existing.vms[name]["outputs"] for name in wanted.vms if name in existing.vms}
    edits = (frozen_edit(name, wanted.vms[name], vm["serverType"], vm["location"]) for name, vm in made.items())
    yield from {edit.path: edit for edit in edits if edit}.values()
    kept = (address for family, address in existing.floating_ips.items() if family in wanted.floating_ip_types)
    homes = {address["outputs"]["homeLocation"] for address in kept}
    yield from filter(None, (zone_change(home, wanted.floating_ip_location or "") for home in homes))


def stack_settings(stack: str | None) -> Mapping[str, str]:
    """With secrets decrypted. Empty if Pulumi cannot give them."""
    listed = json.loads(ask_pulumi(stack, "config", "--json", "--show-secrets") or "{}")
    return {key: entry.get("value", "") for key, entry in listed.items()}
