"""registries.yaml, and the CA files that it names."""

from collections.abc import Mapping
from typing import Any

import yaml

from k3mesh.plan.record import digest
from k3mesh.render.service import HEADER, File
from k3mesh.spec import Registries

PATH = "/etc/rancher/k3s/registries.yaml"


def registry_files(registries: Registries, passwords: Mapping[str, str]) -> list[File]:
    files = []
    configs: dict[str, Any] = {}
    for registry, config in registries.configs.items():
        written = configs[registry] = config.model_dump(exclude_defaults=True)
        if config.auth:
            written["auth"]["password"] = passwords[registry]
        if config.tls and config.tls.ca:
            path = written["tls"]["ca_file"] = f"/etc/rancher/k3s/k3mesh-registry-{digest(registry)}.crt"
            files.append(File(path=path, content=written["tls"].pop("ca")))
    mirrors = {
        name: mirror.model_dump(mode="json", exclude_defaults=True) for name, mirror in registries.mirrors.items()
    }
    # k3s reads this into fields of type string, which take a word like 1e3 as it stands.
    text = yaml.safe_dump({"mirrors": mirrors, "configs": configs})
    return [File(path=PATH, content=HEADER + text, mode=0o600), *files]
