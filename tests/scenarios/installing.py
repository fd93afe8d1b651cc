"""k3mesh as a user gets it: built from a copy of the checkout, and installed where the checkout is out of sight."""

import json
import os
import shutil
import sys

from tests.lab.segments import MIRROR_URL
from tests.lab.shell import CHECKOUT, call
from tests.lab.toolchain import programs
from tests.scenarios.deployment import OLDER_K3S

_SECONDS = 900


def stamped_copy(folder, stamp):
    """Every file that this copy puts on a host starts with `stamp`, which the checkout's code cannot write."""
    shutil.copytree(CHECKOUT / "components", folder / "components", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    patch(folder / "components/k3mesh/render/service.py", 'HEADER = "#', f'HEADER = "# {stamp}')
    return folder


def patch(module, old, new):
    text = module.read_text()
    assert text.count(old) == 1, f"{module} must have {old!r} once"
    module.write_text(text.replace(old, new))


def built_wheel(source):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", source / "dist", source, timeout=_SECONDS)
    (wheel,) = (source / "dist").iterdir()
    return wheel


def git_url(source):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=no")
    for words in (("init",), ("add", "."), ("commit", "--message=Copy")):
        call(*git, *words)
    return f"git+{source.as_uri()}"


class Machine:
    """Outside the lab, so with the package index at hand. It gets the versions that the checkout pins."""

    def __init__(self, folder):
        pins = [line for line in (CHECKOUT / "requirements.txt").read_text().splitlines() if "==" in line]
        (folder / "pins.txt").write_text("\n".join(pins))
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PULUMI_", "PYTHON"))}
        self._environment = inherited | {
            "PIP_CONSTRAINT": str(folder / "pins.txt"),
            "PULUMI_BACKEND_URL": folder.as_uri(),
            "PULUMI_HOME": str(folder / "pulumi"),
            "PULUMI_PYTHON_CMD": os.path.realpath(sys.executable),
            "PULUMI_SKIP_UPDATE_CHECK": "true",
        }

    def _run(self, *argv, cwd=None):
        return call(*argv, cwd=cwd, env=self._environment, timeout=_SECONDS).stdout

    def install(self, requirement, venv):
        self._run(sys.executable, "-m", "venv", venv)
        self._run(venv / "bin/pip", "install", requirement)

    def init(self, venv, project, *flags):
        """Returns the commands that it printed."""
        common = ("--admin-cidr=198.51.100.7", f"--release-mirror={MIRROR_URL}", f"--k3s-version={OLDER_K3S}", "--json")
        return json.loads(self._run(venv / "bin/k3mesh", "init", *flags, *common, cwd=project))["next"]

    def pulumi_install(self, project):
        """The lab has plugins of its own."""
        self._run(programs.pulumi(), "install", "--no-plugins", cwd=project)
