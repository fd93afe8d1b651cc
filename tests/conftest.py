"""What every test may use, and the rule for tests that this machine cannot run."""

import os
import socket
from collections import Counter
from functools import partial

import pytest

from tests.lab import daemons
from tests.lab.systems import CONTAINERS
from tests.lab.toolchain.machine import why_no_lab

NEED_ROOT_ON_LINUX = ("lab", "engine", "daemons")
IN_CI = os.environ.get("CI", "").lower() == "true"
LEFT_OUT = pytest.StashKey[Counter]()


@pytest.fixture(scope="session", autouse=True)
def never_the_real_hetzner():
    """`k3mesh plan` asks for prices if it finds a token. A test that wants them points it at the double."""
    with pytest.MonkeyPatch.context() as environment, socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        environment.delenv("HCLOUD_TOKEN", raising=False)
        environment.setenv("HCLOUD_ENDPOINT", "http://{}:{}/v1".format(*closed_port.getsockname()))
        yield


@pytest.fixture(scope="session", params=CONTAINERS)
def daemon_check(request):
    """`daemon_check(argv, files, interfaces=...)` is `daemons.check`, on each release of Debian."""
    return partial(daemons.check, system=request.param)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    reason = why_no_lab()
    if not reason:
        return
    left_out = config.stash[LEFT_OUT] = Counter()
    for item in items:
        if kind := next(filter(item.get_closest_marker, NEED_ROOT_ON_LINUX), None):
            item.add_marker(pytest.mark.skip(reason=reason))
            left_out[kind] += 1


def pytest_terminal_summary(terminalreporter, config):
    if left_out := config.stash.get(LEFT_OUT, None):
        kinds = ", ".join(f"{count} {kind}" for kind, count in left_out.items())
        terminalreporter.write_line(f"Left out, because {why_no_lab()}: {kinds} tests.", yellow=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip_in_ci((yield))


def _refuse_skip_in_ci(report):
    if IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped in CI. {report.longrepr[-1]}"
    return report
