"""Run a program against the mocks."""

import asyncio
import contextvars
import gc
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from logging.handlers import BufferingHandler
from os import PathLike
from pathlib import Path
from sys import maxsize
from typing import Any, cast

import pulumi
from pulumi.runtime import settings
from pulumi.runtime.stack import Stack, run_in_stack

from k3mesh.spec.problems import abridge
from k3mesh.testing.monitor import Given, Monitor, Supplied
from k3mesh.testing.project import Config, Project
from k3mesh.testing.resource import UNKNOWN
from k3mesh.testing.stack import MockStack


def mock_up(
    program: Callable[[], object] | str | PathLike[str],
    *,
    stack: str | None = None,
    config: Mapping[str, Any] | None = None,
    secrets: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Given] | None = None,
    preview: bool = False,
    project: str | None = None,
) -> MockStack:
    """Run a program as `pulumi up` would on an empty stack. What k3mesh refuses is raised as `pulumi.RunError`.

    `program` is a project's folder, its `__main__.py`, or a function. A mapping that the function returns is exported.
    `stack` names the project's stack file. `config` and `secrets` go on top of it.
    `outputs` says what other providers return, by a resource's name or type, or by a provider function's token.

    Example: `mock_up(".", stack="onprem").node("server-1").k3s`
    """
    files = None if callable(program) else Project(Path(program))
    values = Config(project or (files.name if files else "project"))
    if files:
        values.add(files.defaults())
        values.add(files.stack_config(stack) if stack else {})
    values.add(config or {})
    values.add(secrets or {}, secret=True)

    supplied = Supplied(outputs or {})
    run = _run(files.run if files else cast(Callable[[], object], program), values, stack or "test", supplied, preview)
    with files.entered() if files else nullcontext(), _no_collection():
        # A context of its own keeps one program's root resource and config from the next.
        made = contextvars.Context().run(asyncio.run, run)
    if supplied.unused and not preview:
        raise LookupError(f"outputs names what the program neither makes nor calls: {abridge(sorted(supplied.unused))}")
    return made


async def _run(
    program: Callable[[], object], config: Config, stack: str, supplied: Supplied, preview: bool
) -> MockStack:
    monitor, logged = Monitor(supplied, preview), BufferingHandler(maxsize)
    logger = logging.Logger("pulumi", logging.WARNING)
    logger.addHandler(logged)
    # An error is raised from here. Every output that it also failed would print it again when it is collected.
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    # What a refused program left failed or unfinished would otherwise be awaited by the next.
    settings.SETTINGS.outputs.clear()
    pulumi.runtime.set_mocks(supplied, config.project, stack, preview, logger, monitor, "organization")
    pulumi.runtime.set_all_config(config.values, list(config.secret_keys))
    # The mocks' own root is finished already, and would refuse a program that calls pulumi.run.
    settings.ROOT.set(None)

    def main() -> None:
        returned = program()
        for name, value in returned.items() if isinstance(returned, Mapping) else ():
            pulumi.export(name, value)

    await run_in_stack(main)
    made = MockStack(sorted(monitor.registered.values(), key=lambda resource: resource.urn), {}, set(), [])
    for name, value in cast(Stack, settings.get_root_resource()).outputs.items():
        output = pulumi.Output.from_input(value)
        made.outputs[name] = await output.future() if await output.is_known() else UNKNOWN
        made.secret_outputs |= {name} if await output.is_secret() else set()
    made.warnings += (record.getMessage() for record in logged.buffer)
    return made


@contextmanager
def _no_collection() -> Iterator[None]:
    """A program makes thousands of short-lived tasks, and collecting among them doubles its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
