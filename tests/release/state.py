"""A stack's state as a release deployed it on the lab: kept as a fixture, and put back into a lab with no hosts."""

import json
import shutil
import sys

from tests.lab import Lab, LabError
from tests.lab.hetzner import service
from tests.lab.shell import CHECKOUT, write
from tests.release import hetzner_project
from tests.release.pins import unpack
from tests.scenarios.deployment import UP

STATE, PROJECT = "state.json", "hetzner.json"
# Where in the source a resource was made. The engine never reads these, and they hold this machine's paths.
_SOURCE_POSITIONS = ("sourcePosition", "stackTrace")


def keep(pin):
    """Its secrets stay encrypted, under the lab's passphrase."""
    with Lab.start() as lab:
        lab.use_stack(pin.config, name=pin.stack)
        lab.run(*UP, env=unpack(pin.commit, lab.folder / "release"))
        in_the_clear = _export(lab, "--show-secrets")
        for path in (CHECKOUT, lab.folder, sys.base_prefix + "/lib"):
            if str(path) in in_the_clear:
                raise LabError(f"the state of {pin} names {path}, so it would not open elsewhere")
        files = {STATE: _export(lab), lab.stack_file.name: lab.stack_file.read_text()}
        if pin.at_hetzner:
            files[PROJECT] = json.dumps(hetzner_project.described(service.control(lab)), indent=1) + "\n"
    for name, text in files.items():
        write(pin.deployed / name, text)


def _export(lab, *flags):
    export = json.loads(lab.run("pulumi", "stack", "export", *flags).stdout)
    for resource in export["deployment"]["resources"]:
        for field in _SOURCE_POSITIONS:
            resource.pop(field, None)
    return json.dumps(export, indent=1) + "\n"


def restore(pin, lab):
    lab.use_stack({}, name=pin.stack)
    shutil.copy(pin.deployed / lab.stack_file.name, lab.stack_file)
    lab.run("pulumi", "stack", "import", "--file", pin.deployed / STATE)
    if pin.at_hetzner:
        hetzner_project.start(lab, pin.deployed / PROJECT)


def resources(pin):
    return json.loads((pin.deployed / STATE).read_text())["deployment"]["resources"]
