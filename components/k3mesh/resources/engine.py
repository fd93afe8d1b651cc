"""What k3mesh needs of the Pulumi engine."""

import asyncio
import atexit
import gc
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NoReturn, ParamSpec, TypeVar

import pulumi
from pulumi.runtime import mocks, settings

from k3mesh.plan.record import NewerFormat
from k3mesh.spec import Refusal

P = ParamSpec("P")
T = TypeVar("T")
# Older CLIs corrupt the state when a failed delete-first replacement is reverted.
_CLI_VERSIONS = ">=3.244.0"
# The innermost six are the SDKs' own, which they leave out.
_FRAMES = 8


def is_mocked() -> bool:
    return isinstance(settings.get_monitor(), mocks.MockMonitor)


def prepare_program() -> None:
    if not is_mocked():
        pulumi.require_pulumi_version(_CLI_VERSIONS)
        sys.excepthook = partial(_unless_interrupted, sys.excepthook)
        sys.unraisablehook = partial(_unless_interrupted_at_exit, sys.unraisablehook)
        # The engine waits for the program to end, and Python's last sweep of the SDKs' objects is slow.
        atexit.register(gc.freeze)


def _unless_interrupted(report: Callable[..., None], kind: type, error: BaseException, trace: object) -> None:
    """When a resource fails, the engine interrupts the program, whose traceback would then bury the real error."""
    if not isinstance(error, KeyboardInterrupt) and not isinstance(error.__context__, pulumi.RunError):
        report(kind, error, trace)
    else:
        # The SDK's abandoned coroutine also complains when it is collected.
        sys.unraisablehook = lambda _: None


def _unless_interrupted_at_exit(report: Callable[..., object], unraisable: "sys.UnraisableHookArgs") -> None:
    """The interrupt can come when Python is already ending, and is then reported here."""
    if unraisable.exc_type is not KeyboardInterrupt:
        report(unraisable)


def start_registering() -> None:
    """Let the event loop turn once, as any `get_*` call does, before many resources are declared.

    If no registration has begun when a program ends, the SDK waits on all outputs anew whenever one resolves,
    which takes a minute for 500 VMs. The function is private, and all is correct without it.
    """
    with suppress(ImportError):
        from pulumi.runtime.sync_await import _sync_await

        if not is_mocked():
            _sync_await(asyncio.sleep(0))


async def in_own_thread(function: Callable[..., T], *arguments: object) -> T:
    """The threads of `asyncio.to_thread` are the SDK's, and may all be waiting for resources that wait for this."""
    thread = ThreadPoolExecutor(1)
    try:
        return await asyncio.get_running_loop().run_in_executor(thread, function, *arguments)
    finally:
        thread.shutdown(wait=False)


@contextmanager
def short_stack_traces() -> Iterator[None]:
    """The state keeps a stack trace of every resource, which is a third of a VM's size. This keeps its first lines."""
    unlimited = not hasattr(sys, "tracebacklimit")
    if unlimited:
        sys.tracebacklimit = _FRAMES
    try:
        yield
    finally:
        if unlimited:
            del sys.tracebacklimit


def refuse(reason: object) -> NoReturn:
    """Pulumi prints a RunError without a traceback."""
    raise pulumi.RunError(str(reason)) from None


def applied(function: Callable[..., T], *inputs: object, **named: object) -> pulumi.Output[T]:
    """`function` of these, given by position or by name, once all are known. What it refuses ends the program."""

    def call(known: Any) -> T:
        return checked(function, **known) if named else checked(function, *known)

    return pulumi.Output.all(*inputs, **named).apply(call)


def checked(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    try:
        return function(*args, **kwargs)
    except (Refusal, NewerFormat) as refusal:
        refuse(refusal)
