"""What k3mesh needs of the Pulumi engine."""

import asyncio
import atexit
import gc
import sys
from contextlib import suppress
from types import TracebackType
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


def hush_shutdown() -> None:
    """When a resource fails, the engine interrupts the program, whose traceback would then bury the real error."""
    report = sys.excepthook

    def unless_interrupted(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if not isinstance(error, KeyboardInterrupt) and not isinstance(error.__context__, pulumi.RunError):
            report(kind, error, trace)
        else:
            # The SDK's abandoned coroutine also complains when it is collected.
            sys.unraisablehook = lambda _: None

    if not is_mocked():
        sys.excepthook = unless_interrupted


def hasten_shutdown() -> None:
    """The engine waits for the program to end, and Python's last sweep of the SDKs' objects is slow."""
    if not is_mocked():
        atexit.register(gc.freeze)


def start_registering() -> None:
    """Let the event loop turn once, as any `get_*` call does, before many resources are declared.

    If no registration has begun when a program ends, the SDK waits on all outputs anew whenever one resolves,
    which takes a minute for 500 VMs. The function is private, and all is correct without it.
    """
    with suppress(ImportError):
        from pulumi.runtime.sync_await import _sync_await

        if not is_mocked():
            _sync_await(asyncio.sleep(0))


def refuse(reason: object) -> NoReturn:
    """Pulumi prints a RunError without a traceback."""
    raise pulumi.RunError(str(reason)) from None
