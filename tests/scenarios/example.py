"""A program with config of its own, on the lab."""

import json
import shutil

import yaml

from tests.lab.shell import write
from tests.scenarios.deployment import UP


class Example:
    def __init__(self, site, source, stack="example"):
        """`source` is the program's folder. Its virtualenv must be two folders up."""
        self.site, self.lab = site, site.lab
        self.folder = shutil.copytree(source, self.lab.project / "examples" / source.name, dirs_exist_ok=True)
        self.options = {"cwd": self.folder, "env": {"PULUMI_STACK": stack}}
        self._file = self.folder / f"Pulumi.{stack}.yaml"
        self.lab.operator.offer_pulumi()
        self.lab.run("pulumi", "stack", "select", "--create", stack, **self.options)

    def get(self, key):
        return yaml.safe_load(self._file.read_text())["config"][f"{self.folder.name}:{key}"]

    def set(self, **settings):
        document = yaml.safe_load(self._file.read_text())
        config = document.get("config", {}) | {f"{self.folder.name}:{key}": value for key, value in settings.items()}
        write(self._file, yaml.safe_dump(document | {"config": config}))

    def pulumi(self, *argv, succeeds=True):
        return self.site.pulumi("pulumi", *argv, succeeds=succeeds, **self.options)

    def up(self, succeeds=True):
        return self.pulumi(*UP[1:], succeeds=succeeds)

    def outputs(self):
        return json.loads(self.lab.run("pulumi", "stack", "output", "--json", "--show-secrets", **self.options).stdout)

    def state(self):
        """As anyone who reads the backend sees it."""
        return self.lab.run("pulumi", "stack", "export", **self.options).stdout
