"""Takes each safeguard out of a copy of the source, and fails if its tests stay green."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.lab.shell import CHECKOUT
from tests.safeguards.table import SAFEGUARDS


def outcome(folder, tests):
    argv = [sys.executable, "-B", "-m", "pytest", "-xq", "-m", "not daemons", *f"tests/{tests}".split()]
    return subprocess.run(argv, cwd=CHECKOUT, env=os.environ | {"PYTHONPATH": folder}, capture_output=True).returncode


def main():
    survivors = []
    with tempfile.TemporaryDirectory() as folder:
        ignored = shutil.ignore_patterns("__pycache__")
        source = shutil.copytree(CHECKOUT / "components/k3mesh", Path(folder, "k3mesh"), ignore=ignored)
        for tests in sorted({safeguard.tests for safeguard in SAFEGUARDS.values()}):
            if outcome(folder, tests) != pytest.ExitCode.OK:
                sys.exit(f"tests/{tests} fails with every safeguard in place.")
        for name, safeguard in SAFEGUARDS.items():
            whole = (file := source / safeguard.file).read_text()
            file.write_text(whole.replace(safeguard.text, safeguard.without))
            noticed = outcome(folder, safeguard.tests) == pytest.ExitCode.TESTS_FAILED
            file.write_text(whole)
            survivors += [] if noticed else [name]
            print(f"{'noticed ' if noticed else 'SURVIVED'}  {name}", flush=True)
    print(f"{len(survivors)} of {len(SAFEGUARDS)} safeguards can be taken out unnoticed.")
    sys.exit(bool(survivors))


if __name__ == "__main__":
    main()
