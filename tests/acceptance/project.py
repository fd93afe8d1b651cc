"""A throwaway Pulumi project, with its state in its own folder."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import yaml

CHECKOUT = Path(__file__).resolve().parents[2]
APP_HOST = "hello.example.com"
K3MESH = CHECKOUT / ".venv/bin/k3mesh"


class Failed(Exception):
    """What a step saw, in words for the report."""


class Project:
    def __init__(self, name):
        self.name = name
        self.folder = Path(tempfile.mkdtemp(prefix="k3mesh-acceptance-"))
        self.environment = os.environ | {
            "PULUMI_BACKEND_URL": f"file://{self.folder}",
            "PULUMI_CONFIG_PASSPHRASE": "",
            "PULUMI_STACK": name,
            "KUBECONFIG": str(self.folder / "kubeconfig"),
        }

    def run(self, *argv, show=False):
        """Returns the output. With `show` it also goes to the terminal, along with the errors."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        streams["stderr"] = subprocess.STDOUT if show else subprocess.PIPE
        options = {"cwd": self.folder, "env": self.environment, "text": True, "errors": "replace"}
        with subprocess.Popen(argv, **streams, **options) as process:
            if show:
                output, errors = "", ""
                for line in process.stdout:
                    print(line, end="", flush=True)
                    output += line
            else:
                output, errors = process.communicate()
        if process.returncode:
            command = " ".join([Path(argv[0]).name, *argv[1:2]])
            raise Failed(f"{command} exited with {process.returncode}\n{output}{errors}")
        return output

    def k3mesh(self, *arguments):
        return self.run(K3MESH, *arguments)

    def pulumi(self, *arguments, show=False):
        return self.run("pulumi", *arguments, "--non-interactive", show=show)

    def init(self, options, *flags):
        """As the README starts, but with the example app as the program."""
        common = [f"--name={self.name}", f"--admin-cidr={options.admin_cidr}", f"--k3s-version={options.version}"]
        self.k3mesh("init", *common, *flags, *([f"--release-mirror={options.mirror}"] if options.mirror else []))
        shutil.copy(CHECKOUT / "examples/app/__main__.py", self.folder)
        (self.folder / ".venv").symlink_to(CHECKOUT / ".venv")

    def edit_cluster(self, change):
        file = self.folder / f"stacks/Pulumi.{self.name}.yaml"
        document = yaml.safe_load(file.read_text())
        change(document["config"]["k3mesh:cluster"])
        file.write_text(json.dumps(document))

    def create_stack(self, image):
        self.pulumi("stack", "init", self.name)
        self.pulumi("config", "set", "app:host", APP_HOST)
        if image:
            self.pulumi("config", "set", "app:image", image)

    def outputs(self):
        """Also writes the kubeconfig."""
        outputs = json.loads(self.pulumi("stack", "output", "--json", "--show-secrets"))
        (self.folder / "kubeconfig").write_text(outputs["kubeconfig"])
        return outputs

    def remove(self):
        shutil.rmtree(self.folder)
