"""The operator's machine: a private home, a copy of the project, and Pulumi set up for it."""

import importlib.metadata
import json
import os
import pwd
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.lab.disk import make_key
from tests.lab.segments import HCLOUD_URL
from tests.lab.shell import CHECKOUT, SYSTEM_PATH, LabError, call, locked, write
from tests.lab.toolchain import programs

PLUGINS = ["command", "hcloud"]
PROJECT_FILES = ["Pulumi.yaml", "__main__.py"]
# Nothing else of the caller's environment gets in.
INHERITED = ["TERM", "COLORTERM", "NO_COLOR", "COLUMNS", "LINES", "TZ"]
# OpenSSH finds ~/.ssh through passwd. A mount over a file ends when the machine replaces that file, so check each time.
PRIVATE_PASSWD = '[ "$1" -ef /etc/passwd ] || mount --bind "$1" /etc/passwd || exit 125; shift; exec "$@"'
# `python -m` from the checkout, with no PYTHONPATH that a plugin's commands would inherit.
RUN_MODULE = "import runpy, sys; sys.path.insert(0, {!r}); runpy.run_module({!r}, run_name='__main__')"


def real_plugin(name):
    """The real plugin, if it is on PATH or Pulumi has installed it."""
    program = f"pulumi-resource-{name}"
    plugins = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi") / "plugins"
    installed = sorted(plugins.glob(f"resource-{name}-v*/{program}"), key=lambda path: path.stat().st_mtime)
    return shutil.which(program) or (installed[-1] if installed else None)


def kubernetes_plugin():
    return real_plugin("kubernetes") or programs.kubernetes_plugin()


class Operator:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.home = sandbox.folder / "home"
        self.bin = sandbox.folder / "bin"
        self.project = self.home / "project"
        self.backend = self.home / "state"
        self.kubeconfig = self.home / "kubeconfig"
        self._stack_name_file = sandbox.folder / "stack"

    def create(self):
        for folder in (self.bin, self.backend, self.sandbox.folder / "tmp"):
            folder.mkdir(parents=True)
        make_key(self.home / ".ssh/id_ed25519")
        (self.home / ".ssh").chmod(0o700)
        write(self.home / ".ssh/known_hosts", "")
        # The default key exchange takes a third of a second of CPU, and all hosts share this machine's.
        write(self.home / ".ssh/config", "KexAlgorithms curve25519-sha256\n")
        users = [user for user in pwd.getpwall() if user.pw_uid != 0]
        others = "".join(":".join(map(str, user)) + "\n" for user in users)
        write(self.sandbox.folder / "passwd", f"root:x:0:0:root:{self.home}:/bin/bash\n{others}")
        (self.bin / "kubectl").symlink_to(programs.kubernetes() / "kubectl")
        for name in PLUGINS:
            self._offer_plugin(name)
        self.copy_project(self.project, CHECKOUT)

    def _offer_plugin(self, name):
        if real := real_plugin(name):
            self._install_plugin(name, [real])
        else:
            self.stand_in_for(name, f"tests.lab.plugins.{name}")

    def stand_in_for(self, name, module):
        self._install_plugin(name, [sys.executable, "-P", "-c", RUN_MODULE.format(str(CHECKOUT), module)])

    def _install_plugin(self, name, argv):
        """Also where Pulumi keeps plugins, under the SDK's version: one that it finds on PATH earns a warning a run."""
        program = f"pulumi-resource-{name}"
        self._script(program, argv)
        folder = self.home / ".pulumi/plugins" / f"resource-{name}-v{importlib.metadata.version(f'pulumi-{name}')}"
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.bin / program, folder)

    def _script(self, name, argv):
        write(self.bin / name, f'#!/bin/sh\nexec {shlex.join(map(str, argv))} "$@"\n', 0o755)

    def offer_pulumi(self):
        self._script("pulumi", [programs.pulumi()])
        self._install_plugin("kubernetes", [kubernetes_plugin()])

    @staticmethod
    def copy_project(destination, source):
        shutil.copytree(source / "stacks", destination / "stacks")
        for name in PROJECT_FILES:
            if (source / name).exists():
                shutil.copy(source / name, destination)
        (destination / ".venv").symlink_to(CHECKOUT / ".venv")
        return destination

    @property
    def stack_name(self):
        return self._stack_name_file.read_text() if self._stack_name_file.exists() else None

    def select_stack(self, name):
        write(self._stack_name_file, name)

    @property
    def state_file(self):
        project = yaml.safe_load((self.project / "Pulumi.yaml").read_text())["name"]
        return self.backend / ".pulumi/stacks" / project / f"{self.stack_name}.json"

    def environment(self):
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        selected = {"PULUMI_STACK": self.stack_name} if self.stack_name else {}
        return (
            inherited
            | selected
            | {
                "PATH": f"{self.bin}:{CHECKOUT / '.venv/bin'}:{SYSTEM_PATH}",
                "HOME": str(self.home),
                "USER": "root",
                "LOGNAME": "root",
                "LANG": "C.UTF-8",
                "TMPDIR": str(self.sandbox.folder / "tmp"),
                "KUBECONFIG": str(self.kubeconfig),
                "HCLOUD_ENDPOINT": HCLOUD_URL,
                "PULUMI_BACKEND_URL": f"file://{self.backend}",
                "PULUMI_CONFIG_PASSPHRASE": "lab",
                "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
                "PULUMI_HOME": str(self.home / ".pulumi"),
                "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
                "PULUMI_SKIP_UPDATE_CHECK": "true",
            }
        )

    def command(self, argv, cwd=None, env=None):
        """The command line and environment that run `argv` as the operator, with no process in between."""
        if argv[0] not in ("pulumi", "ssh"):
            self._follow_kubeconfig()
        enter = self.sandbox.entering("operator", cwd=cwd or self.project)
        private_home = ["/bin/sh", "-c", PRIVATE_PASSWD, "lab", self.sandbox.folder / "passwd"]
        return [str(word) for word in (*enter, *private_home, *argv)], self.environment() | (env or {})

    def run(self, *argv, cwd=None, env=None, **options):
        command, environment = self.command(argv, cwd, env)
        return call(*command, env=environment, label=shlex.join(map(str, argv)), **options)

    def popen(self, *argv, cwd=None, env=None, **options):
        command, environment = self.command(argv, cwd, env)
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=environment, **defaults | {"start_new_session": True} | options)

    def _follow_kubeconfig(self):
        """Decrypting takes a second or two, so it is done only when the state holds another value."""
        if not self.stack_name:
            return
        seen_file = self.sandbox.folder / "kubeconfig.seen"
        with locked(seen_file):
            sealed = self._stored_outputs().get("kubeconfig")
            if sealed is None or seen_file.read_text() == json.dumps(sealed):
                return
            try:
                result = self.run("pulumi", "stack", "output", "kubeconfig", "--show-secrets")
            except LabError:
                # An update that is under way can hide the outputs for a moment; the last ones are still good.
                if self.kubeconfig.exists():
                    return
                raise
            write(self.kubeconfig, result.stdout, 0o600)
            seen_file.write_text(json.dumps(sealed))

    def forget_kubeconfig(self):
        self.kubeconfig.unlink(missing_ok=True)
        (self.sandbox.folder / "kubeconfig.seen").unlink(missing_ok=True)

    def _stored_outputs(self):
        if not self.state_file.exists():
            return {}
        latest = json.loads(self.state_file.read_text())["checkpoint"].get("latest") or {}
        stacks = (item for item in latest.get("resources") or [] if item["type"] == "pulumi:pulumi:Stack")
        return next(stacks, {}).get("outputs") or {}
