"""Every host's rendered files, and how they differ from a release's. As a program, prints a pinned stack's."""

import difflib
import os
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import yaml

from k3mesh.testing import HCLOUD_TOKEN, mock_up
from tests.lab.segments import HCLOUD_URL
from tests.lab.shell import CHECKOUT, call
from tests.release.pins import Pin, unpack

USER_DATA = "/var/lib/cloud/instance/user-data.txt"
_NODE_MODULE = re.compile(r"/usr/local/lib/k3mesh/.*\.py")


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text):
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def render(pin):
    """The text of each file, by host and path."""
    # Given here, or HCLOUD_TOKEN and HCLOUD_ENDPOINT would get into the files.
    api = {"hcloud:token": HCLOUD_TOKEN, "hcloud:endpoint": HCLOUD_URL} if pin.at_hetzner else {}
    stack = mock_up(CHECKOUT, config=pin.config, secrets=api)
    hosts = {
        host: {
            path: "(a module of the node program)\n" if _NODE_MODULE.fullmatch(path) else text
            for path, text in stack.node(host).files.items()
        }
        for host in stack.outputs["nodes"]
    }
    for name, vm in stack.of_type("hcloud:index/server:Server").items():
        hosts[name.partition("-vm-")[2]][USER_DATA] = _without_host_key(vm.inputs["userData"])
    return hosts


def _without_host_key(user_data):
    return re.sub(r"(ecdsa_\w+:) .*\n(?:(?: {4}.*)?\n)*", r"\1 (the VM's own)\n", user_data)


def rendered_by_the_release(pin):
    """As the text of a golden file."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | unpack(pin.commit, Path(folder))
        return call(sys.executable, "-m", __name__, *pin, cwd=CHECKOUT, env=environment).stdout


def differences(before, after):
    """A unified diff for each file that differs. Hosts with the same diff share it."""
    hosts_by_diff = defaultdict(list)
    for host in sorted({*before, *after}):
        old, new = before.get(host, {}), after.get(host, {})
        for path in {*old, *new}:
            if old.get(path) != new.get(path):
                kind = "added" if path not in old else "removed" if path not in new else "changed"
                hosts_by_diff[path, kind, _hunks(old.get(path, ""), new.get(path, ""))].append(host)
    return [
        f"=== {path}: {kind} on {', '.join(hosts)}\n{hunks}"
        for (path, kind, hunks), hosts in sorted(hosts_by_diff.items())
    ]


def _hunks(old, new):
    lines = list(difflib.unified_diff(old.splitlines(keepends=True), new.splitlines(keepends=True), n=1))[2:]
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def todays_changes(pin):
    return differences(yaml.safe_load(pin.golden.read_text()), render(pin))


def recorded_changes(pin):
    return re.split(r"(?m)^(?==== )", pin.changes.read_text())[1:]


if __name__ == "__main__":
    yaml.dump(render(Pin(*sys.argv[1:])), sys.stdout, _Dumper)
