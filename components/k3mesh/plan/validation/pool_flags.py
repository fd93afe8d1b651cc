"""The raw flags that one pool's nodes get, each with the key path where it was written."""

from dataclasses import dataclass
from functools import cached_property

from k3mesh.plan.flag_table import FLAGS
from k3mesh.plan.flags import Flags, FlagValue, listed, split_argument
from k3mesh.plan.setup import HostSetup
from k3mesh.plan.validation.argument_table import ARGUMENTS

_ALIASES = {
    "kube-controller-arg": "kube-controller-manager-arg",
    "kube-cloud-controller-arg": "kube-cloud-controller-manager-arg",
}


def argument_lists(flags: Flags, path: str) -> list[tuple[str, str, list[str]]]:
    """Each list of arguments: its flag's proper name, its key path and its items."""
    named = ((_ALIASES.get(flag, flag), flag) for flag in flags)
    return [(proper, f"{path}.{flag}", listed(flags, flag)) for proper, flag in named if proper in ARGUMENTS]


@dataclass(frozen=True)
class Given:
    path: str
    name: str
    value: str
    adds: bool = False


@dataclass(frozen=True)
class PoolFlags:
    role: str
    at_hetzner: bool
    layers: dict[str, Flags]
    """The cluster's and then the pool's, by key path."""
    setup: HostSetup
    own_image: bool

    @property
    def lacks_files(self) -> bool:
        """Whether its hosts are new VMs, on which no script of the user's could make one."""
        return self.at_hetzner and not self.setup.scripts

    def flag(self, flag: str) -> tuple[str, FlagValue | None]:
        """Its key path and the value that counts."""
        for path, flags in reversed(self.layers.items()):
            if flag in flags and flag in FLAGS[self.role]:
                return f"{path}.{flag}", flags[flag]
        return f"k3s.{flag}", None

    @cached_property
    def arguments(self) -> dict[str, dict[str, Given]]:
        """By flag and name. Of repeated ones the last counts."""
        found: dict[str, dict[str, Given]] = {flag: {} for flag in ARGUMENTS}
        for layer, flags in self.layers.items():
            for flag, path, items in argument_lists(flags, layer):
                for item in items if flag in FLAGS[self.role] else ():
                    name, value, adds = split_argument(flag, item)
                    # Those of a list add up, so only the first can replace k3s's own value.
                    if (earlier := found[flag].get(name)) and value and ARGUMENTS[flag].get(name) == "list":
                        value, adds = f"{earlier.value},{value}", adds or earlier.adds
                    found[flag][name] = Given(path, name, "true" if value is None else value, adds)
        return found
