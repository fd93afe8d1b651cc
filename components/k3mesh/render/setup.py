"""A host's `setup`, as the node program applies it."""

import json
from collections.abc import Mapping

from k3mesh.node.host.setup import Setup
from k3mesh.plan.record import digest
from k3mesh.plan.setup import HostSetup
from k3mesh.render.service import HEADER, File

# Named to come last, since the last file to set a key wins.
SYSCTLS = "/etc/sysctl.d/zz-k3mesh.conf"


def setup_files(setup: HostSetup, secrets: Mapping[str, str]) -> list[File]:
    """A secret file is left out unless `secrets` has its text."""
    files = [
        File(path=path, content=secrets[file.secret] if file.secret else file.content, mode=file.mode)
        for path, file in setup.files.items()
        if not file.secret or file.secret in secrets
    ]
    settings = "".join(f"{key} = {value}\n" for key, value in setup.sysctl.items())
    return [*files, File(path=SYSCTLS, content=HEADER + settings)] if settings else files


def for_host(setup: HostSetup, secrets: Mapping[str, str], salt: str) -> Setup:
    """A new `salt` makes it run again, and keeps its revision from giving a secret away."""
    files = {file.path: (file.content, file.mode) for file in setup_files(setup, secrets)}
    return {
        "packages": list(setup.packages),
        "files": files,
        "digests": {path: digest(file) for path, file in setup.files.items()},
        "scripts": list(setup.scripts),
        "sysctl": setup.sysctl,
        "revision": "" if setup == HostSetup() else digest(salt, setup, json.dumps(files)),
    }
