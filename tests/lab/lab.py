"""`Lab`: what tests and scripts/lab use."""

import copy
import importlib
import os
import secrets
import sys

import yaml

from tests.lab import cgroups, stack
from tests.lab.disk import make_key
from tests.lab.faults import Faults
from tests.lab.hosts import Hosts, prepare_for_hosts
from tests.lab.mirror import Mirror
from tests.lab.network import Network
from tests.lab.operator import Operator
from tests.lab.sandbox import Sandbox, remove_abandoned
from tests.lab.segments import HCLOUD_URL, MIRROR_URL
from tests.lab.shell import CHECKOUT, LabError, write
from tests.lab.systems import CONTAINERS, of_stack
from tests.lab.toolchain import machine
from tests.lab.wait import until

CLUSTER = "k3mesh:cluster"


def current_name():
    """The lab that scripts/lab and `Lab.attach` mean."""
    return os.environ.get("K3MESH_LAB") or "default"


class Lab(Hosts):
    """All of its state is in `folder`, so any process can attach to it."""

    def __init__(self, name):
        if reason := machine.why_no_lab():
            raise LabError(reason)
        # Files that the lab writes into hosts must be readable there, whatever the caller's habits.
        os.umask(0o022)
        sandbox = Sandbox(name)
        super().__init__(sandbox, Network(sandbox))
        self.name = name
        self.folder = sandbox.folder
        self.operator = Operator(sandbox)
        self.project = self.operator.project
        self.mirror = Mirror(self.folder / "mirror")
        self.faults = Faults(self)

    @classmethod
    def start(cls, name=None):
        """Start the network and services. Unnamed, the lab is this process's own and is swept up if it crashes."""
        lab = cls(name or f"test-{secrets.token_hex(3)}")
        machine.require("ip", "nft", "nsenter", "ssh", "curl")
        remove_abandoned()
        if lab.folder.exists():
            raise LabError(f"the lab {lab.name!r} exists already; `scripts/lab down` removes it")
        try:
            lab.sandbox.create(owned=name is None)
            lab.network.create()
            lab._start_mirror()
            lab.operator.create()
            make_key(lab.folder / "ssh/id_ed25519")
            until(lambda: lab.run("curl", "--silent", MIRROR_URL), 30, "the release mirror", 0.05)
            (lab.folder / "started").touch()
        except BaseException:
            lab.down()
            raise
        return lab

    @classmethod
    def attach(cls, name=None):
        lab = cls(name or current_name())
        if not lab.running():
            raise LabError("no lab is running; `scripts/lab up` starts one")
        return lab

    def running(self):
        return (self.folder / "started").exists() and self.sandbox.running()

    def down(self):
        self.sandbox.destroy()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.down()

    # Processes

    def run(self, *argv, check=True, input=None, timeout=900, cwd=None, env=None):
        """Run a program as the operator, in the project's copy, and capture its text."""
        return self.operator.run(*argv, check=check, input=input, timeout=timeout, cwd=cwd, env=env)

    def popen(self, *argv, **options):
        """Start a program as the operator, leading its own process group. By default `stdout` has both streams."""
        return self.operator.popen(*argv, **options)

    def router_sh(self, script, check=True, input=None, timeout=60):
        return self.sandbox.sh(script, "router", check=check, input=input, timeout=timeout)

    def spawn(self, name, *argv, netns="services", env=None):
        """Start a process that lives until `stop(name)` or `down`. In it, `Lab.attach()` gives this lab."""
        prepare_for_hosts(CONTAINERS)
        return self.sandbox.spawn(name, argv, netns, f"service-{name}", env)

    def spawned(self, name):
        return bool(self.sandbox.cgroup.child(f"service-{name}").pids())

    def stop(self, name):
        self.sandbox.cgroup.child(f"service-{name}").destroy()

    def log(self, name):
        """The file with a spawned process's output, or with the console of `host-NAME`."""
        return self.sandbox.log(name)

    def _start_mirror(self):
        self.mirror.create()
        program = "import sys; from tests.lab.mirror import Mirror, serve; serve(Mirror(sys.argv[1]))"
        self.sandbox.spawn("mirror", [sys.executable, "-c", program, self.mirror.folder], "services")

    # Stacks

    @property
    def stack_name(self):
        return self.operator.stack_name

    @property
    def stack_file(self):
        return self.project / "stacks" / f"Pulumi.{self.stack_name}.yaml"

    @property
    def cluster(self):
        """`k3mesh:cluster`, as the copy of the stack file has it now."""
        return self._read_stack()["config"].get(CLUSTER, {}) if self.stack_file.exists() else {}

    def use_stack(self, source, name=None, boot=True, systems=None):
        """Select a stack and boot its hosts. `source` names a file in stacks/, or is a `config` mapping or a cluster.

        A stack that was used before keeps its state. Other hosts stay, unless their name or address is wanted.
        `systems` is as for `choose_systems`, and overrides the lab's choice for this stack.
        """
        config = stack_config(source) if isinstance(source, str) else copy.deepcopy(source)
        if "pools" in config:
            config = {CLUSTER: config}
        name = name or (source if isinstance(source, str) else config.get(CLUSTER, {}).get("name", "test"))
        self.choose_systems(of_stack(source) if systems is None else systems)
        self.operator.offer_pulumi()
        self.operator.select_stack(name)
        self.operator.forget_kubeconfig()
        if not self.operator.state_file.exists():
            self.stack_file.unlink(missing_ok=True)
            self.run("pulumi", "stack", "init", name)
        if CLUSTER in config:
            config[CLUSTER]["releaseMirror"] = MIRROR_URL
            if self.mirror.real:
                config[CLUSTER]["version"] = self.mirror.real["version"]
        self._write_stack(self._read_stack() | {"config": config})
        self._offer_hetzner()
        if boot:
            self.boot_stack()

    def edit_stack(self, change):
        """Call `change(cluster)` to alter `k3mesh:cluster` in place. No host is booted or removed."""
        self.edit_config(lambda config: change(config[CLUSTER]))

    def edit_config(self, change):
        """The same for the whole `config` mapping."""
        document = self._read_stack()
        change(document["config"])
        self._write_stack(document)
        self._offer_hetzner()

    def boot_stack(self):
        """Create the hosts that the stack file names and the lab lacks."""
        self._provide(stack.existing_hosts(self.cluster))

    def copy_project(self, name="elsewhere"):
        """A second copy of the project at another path, for `run(..., cwd=copy)`. It shares the state."""
        return self.operator.copy_project(self.operator.home / name, self.project)

    def host(self, name):
        """A Hetzner machine also answers to its node's name."""
        cluster = self.cluster
        if name.rpartition("-")[0] in stack.hetzner_pools(cluster):
            machine_name = f"{cluster.get('name')}-{name}"
            name = machine_name if machine_name in self.host_names() else name
        return super().host(name)

    def boot(self, name, wait=True):
        """Power a host on, first creating it if only the stack file knows it. Returns once SSH answers."""
        if name not in self.host_names():
            self._provide([wanted for wanted in stack.existing_hosts(self.cluster) if wanted.name == name])
        super().boot(name, wait)

    def _provide(self, wanted):
        for host in map(super().host, self.host_names()):
            record = (host.name, host.addresses, host.user, host.port)
            clashes = any(host.name == other.name or set(host.addresses) & set(other.addresses) for other in wanted)
            if clashes and record not in wanted:
                host.remove()
        if missing := [host for host in wanted if host.name not in self.host_names()]:
            self.add_hosts(missing)

    def _offer_hetzner(self):
        document = self._read_stack()
        if not stack.hetzner_pools(self.cluster) or document["config"].get("hcloud:endpoint") == HCLOUD_URL:
            return
        token = importlib.import_module("tests.lab.hetzner.service").start(self)
        document["config"]["hcloud:endpoint"] = HCLOUD_URL
        self._write_stack(document)
        self.run("pulumi", "config", "set", "--secret", "hcloud:token", input=token)

    def _read_stack(self):
        try:
            document = {"config": {}} | (yaml.safe_load(self.stack_file.read_text()) or {})
        except yaml.YAMLError as error:
            raise LabError(f"{self.stack_file} is not valid YAML: {' '.join(str(error).split())}") from None
        stack.drop_cgroup_v1_flag(document["config"].get(CLUSTER))
        return document

    def _write_stack(self, document):
        document = copy.deepcopy(document)
        if not cgroups.is_v2():
            stack.add_cgroup_v1_flag(document["config"].get(CLUSTER))
        write(self.stack_file, yaml.safe_dump(document, sort_keys=False))


def stack_config(name):
    """The `config` mapping of one of the checkout's stacks."""
    files = {path.name.split(".")[1]: path for path in sorted(CHECKOUT.glob("stacks/Pulumi.*.yaml"))}
    if name not in files:
        raise LabError(f"no stack is named {name!r}; stacks/ has {', '.join(files)}")
    return yaml.safe_load(files[name].read_text())["config"]
