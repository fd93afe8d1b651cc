"""What k3mesh needs of the Pulumi engine."""

from typing import NoReturn

import pulumi
from pulumi.runtime import mocks, settings

# Older CLIs corrupt the state when a failed delete-first replacement is reverted.
_CLI_VERSIONS = ">=3.244.0"


def is_mocked() -> bool:
    return isinstance(settings.get_monitor(), mocks.MockMonitor)


def require_safe_cli() -> None:
    if not is_mocked():
        pulumi.require_pulumi_version(_CLI_VERSIONS)


def refuse(reason: object) -> NoReturn:
    """Pulumi prints a RunError without a traceback."""
    raise pulumi.RunError(str(reason)) from None
