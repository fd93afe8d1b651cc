"""Write the tables of docs/configuration.md from the models' own descriptions."""

import json
from pathlib import Path

from k3mesh.spec import (
    Backups,
    ClusterSpec,
    EndpointSpec,
    ForwardSpec,
    HetznerSpec,
    Host,
    IngressSpec,
    LetsEncrypt,
    Network,
    Oidc,
    Pool,
    RancherSpec,
    Registries,
    S3Target,
)
from k3mesh.spec.registries import RegistryAuth, RegistryConfig, RegistryMirror, RegistryTls
from k3mesh.spec.setup import Setup, SetupFile

PAGE = Path(__file__).parents[2] / "docs/configuration.md"
MARK = "<!-- The rest is generated from the models: python -m tests.docs.reference -->\n"
MODELS = {
    "The cluster": ClusterSpec,
    "`pools.NAME`": Pool,
    "`pools.NAME.hosts.NAME`": Host,
    "`endpoint`": EndpointSpec,
    "`oidc`": Oidc,
    "`network`": Network,
    "`ingress`": IngressSpec,
    "`forward.NAME`": ForwardSpec,
    "`setup`, `pools.NAME.setup`": Setup,
    "`setup.files.PATH`": SetupFile,
    "`registries`": Registries,
    "`registries.mirrors.NAME`": RegistryMirror,
    "`registries.configs.NAME`": RegistryConfig,
    "`registries.configs.NAME.auth`": RegistryAuth,
    "`registries.configs.NAME.tls`": RegistryTls,
    "`rancher`": RancherSpec,
    "`rancher.letsEncrypt`": LetsEncrypt,
    "`hetzner`": HetznerSpec,
    "`backups`": Backups,
    "`backups.s3`": S3Target,
}


def default(field):
    if field.is_required():
        return "required"
    if isinstance(field.default, str):
        return f"`{field.default}`"
    return f"`{json.dumps(field.default)}`" if isinstance(field.default, int) else ""


def page():
    text = PAGE.read_text().partition(MARK)[0] + MARK
    for heading, model in MODELS.items():
        text += f"\n## {heading}\n\n| Key | Default | Meaning |\n|---|---|---|\n"
        text += "".join(
            f"| `{key.alias}` | {default(key)} | {key.description} |\n" for key in model.model_fields.values()
        )
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
