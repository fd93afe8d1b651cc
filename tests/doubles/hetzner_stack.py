"""k3mesh's own program under the real Pulumi CLI, against Hetzner's double. No phase runs, so nothing is dialled."""

import json
import os
import shutil
import sys

from tests.lab.shell import CHECKOUT, call, write
from tests.lab.toolchain import programs

PLUGINS = {"hcloud": "tests.lab.plugins.hcloud", "command": "tests.bench.answering_plugin"}


class HetznerStack:
    def __init__(self, api, folder):
        self._api, self._folder, self._cli = api, folder, programs.pulumi()
        runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
        write(folder / "Pulumi.yaml", json.dumps({"name": "k3mesh", "runtime": runtime}))
        shutil.copy(CHECKOUT / "__main__.py", folder)
        for name, module in PLUGINS.items():
            launcher = f"#!/bin/sh\ncd '{CHECKOUT}' && exec '{sys.executable}' -m {module} \"$@\"\n"
            write(folder / f"bin/pulumi-resource-{name}", launcher, 0o755)
        self.environment = {
            "PATH": f"{folder}/bin:{self._cli.parent}:{os.environ['PATH']}",
            "HOME": str(folder),
            "PULUMI_BACKEND_URL": folder.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "test",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_SKIP_CHECKPOINTS": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "HCLOUD_ENDPOINT": api.url,
            "HCLOUD_TOKEN": api.token,
        }
        self.pulumi("stack", "init", "test")

    @property
    def state_file(self):
        return self._folder / ".pulumi/stacks/k3mesh/test.json"

    def configure(self, cluster):
        file = self._folder / "Pulumi.test.yaml"
        kept = file.read_text().partition("config:")[0]
        # There is no API for the Kubernetes plugin to ask.
        write(file, f"{kept}config: {json.dumps({'k3mesh:cluster': cluster | {'applyOverSsh': True}})}\n")

    def pulumi(self, *argv, timeout=300, **options):
        argv = (self._cli, "--non-interactive", *argv)
        return call(*argv, cwd=self._folder, env=self.environment, timeout=timeout, **options)

    def up(self, *flags, **options):
        return self.pulumi("up", "--yes", "--skip-preview", *flags, **options).stdout

    def failing(self, *argv):
        done = self.pulumi(*argv, check=False)
        said = done.stdout + done.stderr
        assert done.returncode, said
        assert "Traceback" not in said
        return said

    def failing_up(self, *flags):
        return self.failing("up", "--yes", "--skip-preview", *flags)

    def vm_ids(self):
        return {name.partition("-")[2]: vm["id"] for name, vm in self._api.state()["servers"].items()}
