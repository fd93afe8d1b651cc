"""Apart from the component, whose SDK is slow to load."""

from collections.abc import Callable
from dataclasses import dataclass

from pulumi import Input, Output

from k3mesh.plan import Provisioned
from k3mesh.plan.credentials import HetznerApi
from k3mesh.plan.hetzner.machines import HetznerPlan
from k3mesh.remote.access import Keyring


@dataclass(frozen=True)
class HetznerMachinesArgs:
    """Hetzner's part of a plan, and how to reach its API.

    Example: `base.machines_args()`
    """

    plan: HetznerPlan
    api: Input[HetznerApi]
    keyring: Input[Keyring]
    api_sources: Callable[[Output[Provisioned]], Output[tuple[str, ...]]]
    """Who may reach the API, given some of the VMs."""
    on_vm: Callable[[str, Output[str]], None] | None = None
    """Is told each node's name and its VM's id."""
    resolved: Input[HetznerPlan] | None = None
    """For the firewalls, if `plan` has stand-ins for other resources' outputs."""
