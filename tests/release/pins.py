"""Where each pinned stack's files are, and how to run the code that made them."""

from pathlib import Path
from typing import NamedTuple

import yaml

from tests.lab.shell import CHECKOUT, call
from tests.lab.stack import hetzner_pools

HERE = Path(__file__).parent


class Pin(NamedTuple):
    commit: str
    stack: str

    def __str__(self):
        return f"{self.commit}-{self.stack}"

    @property
    def config(self):
        return yaml.safe_load((HERE / self.commit / "stacks" / f"{self.stack}.yaml").read_text())["config"]

    @property
    def at_hetzner(self):
        return bool(hetzner_pools(self.config["k3mesh:cluster"]))

    @property
    def golden(self):
        return HERE / self.commit / "rendered" / f"{self.stack}.yaml"

    @property
    def deployed(self):
        """The folder with its state."""
        return HERE / self.commit / "deployed" / self.stack

    @property
    def changes(self):
        return HERE / "changes" / f"{self}.diff"


PINS = [Pin(file.parents[1].name, file.stem) for file in sorted(HERE.glob("*/stacks/*.yaml"))]


def unpack(commit, folder):
    """Returns the environment in which Python imports that commit's k3mesh, and not the checkout's."""
    folder.mkdir(parents=True, exist_ok=True)
    call("git", "-C", CHECKOUT, "archive", f"--output={folder / 'source.tar'}", commit, "components")
    call("tar", "-xf", "source.tar", cwd=folder)
    return {"PYTHONPATH": str(folder / "components")}
