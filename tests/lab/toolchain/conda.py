"""Programs from conda-forge."""

import shutil
import sys

from tests.lab.shell import LabError, call
from tests.lab.toolchain.cache import CACHE, cached

# Without micromamba, conda's own client library (on PyPI) fetches it.
RATTLER = "py-rattler==0.28.0"
FETCH_MICROMAMBA = """
import asyncio, os, sys
from rattler import install, solve

async def main():
    await install(await solve(["conda-forge"], ["micromamba"]), sys.argv[1], show_progress=False)

asyncio.run(main())
os._exit(0)
"""


def packages(name, *specs, dependencies=False):
    """A prefix that holds these packages. Go programs are self-contained, and need no `dependencies`."""

    def build(folder):
        create = [_micromamba(), "create", "--quiet", "--yes", "--root-prefix", folder / "downloads"]
        channel = ["--override-channels", "--channel", "conda-forge"]
        alone = [] if dependencies else ["--no-deps"]
        result = call(*create, "--prefix", folder / "prefix", *channel, *alone, *specs, check=False)
        if result.returncode:
            raise LabError(f"could not get {', '.join(specs)} from conda-forge\n{result.stdout}{result.stderr}")
        shutil.rmtree(folder / "downloads", ignore_errors=True)

    return cached(name, specs, build, f"fetching {', '.join(specs)}") / "prefix"


def oldest_python():
    """The prefix of the oldest Python that a host may have, which is RHEL 9's."""
    return packages("python", "python=3.9", dependencies=True)


def _micromamba():
    def build(folder):
        call(sys.executable, "-m", "pip", "install", "--quiet", "--target", folder / "client", RATTLER)
        variables = [f"PYTHONPATH={folder / 'client'}", f"RATTLER_CACHE_DIR={CACHE / 'rattler'}"]
        label = "fetching micromamba (install it yourself and put it on PATH)"
        call("env", *variables, sys.executable, "-c", FETCH_MICROMAMBA, folder / "prefix", label=label)

    if found := shutil.which("micromamba"):
        return found
    return cached("micromamba", RATTLER, build, "fetching micromamba") / "prefix/bin/micromamba"
