"""Read a cluster from the stack's config. Components never do; a program calls this."""

import os
from pathlib import Path

import pulumi
from pulumi.runtime import config as runtime_config

from k3mesh.plan import plan_settings
from k3mesh.resources.credentials import Credentials
from k3mesh.resources.engine import checked, refuse
from k3mesh.resources.project_files import project_file, read, stack_folder
from k3mesh.spec import ClusterSpec, Refusal, stack_file
from k3mesh.spec.document import parse
from k3mesh.spec.unquoted import restored


def read_stack_config(namespace: str = "k3mesh") -> tuple[ClusterSpec, Credentials]:
    """The `cluster` key and the secrets beside it.

    Example:
        spec, credentials = read_stack_config()
        Cluster("k3mesh", spec, credentials=credentials)
    """
    config, hcloud = pulumi.Config(namespace), pulumi.Config("hcloud")
    problems = stack_file.unknown_config_keys(
        namespace, {*runtime_config.get_config_env(), *runtime_config.CONFIG.get()}
    )
    written = config.get("cluster")
    if written is None or pulumi.runtime.is_config_secret(config.full_key("cluster")):
        refuse(Refusal([*problems, stack_file.NO_CLUSTER if written is None else stack_file.SECRET_INSIDE]))
    typed = _typed_config()
    settings = restored(stack_file.from_config_value(written), typed.get(config.full_key("cluster")))
    spec = checked(plan_settings, settings, [*problems, *stack_file.changed_secrets(namespace, typed)]).spec
    token = hcloud.get_secret("token")
    return spec, Credentials(
        hcloud_token=(os.environ.get("HCLOUD_TOKEN") or None) if token is None else token,
        hcloud_endpoint=hcloud.get("endpoint") or os.environ.get("HCLOUD_ENDPOINT") or None,
        ssh_private_key=config.get_secret("sshPrivateKey"),
        server_token=config.get_secret("serverToken"),
        agent_token=config.get_secret("agentToken"),
        s3_access_key=config.get_secret("s3AccessKey"),
        s3_secret_key=config.get_secret("s3SecretKey"),
        registry_passwords=config.get_secret("registryPasswords"),
        rancher_certificate=config.get_secret("rancherCertificate"),
        rancher_key=config.get_secret("rancherKey"),
        rancher_ca=config.get_secret("rancherCa"),
        setup_secrets=config.get_secret("setupSecrets"),
        restore_secrets=config.get_secret("restoreSecrets"),
    )


def _typed_config() -> dict[str, object]:
    """The config in the stack file's text. In what Pulumi hands over, `010` has already become 8."""
    if not (project := project_file(Path())):
        return {}
    try:
        file = stack_folder(project) / f"Pulumi.{pulumi.get_stack()}{project.suffix}"
        config, problems = stack_file.config_of(parse(read(file)), pulumi.get_project()) if file.is_file() else ({}, [])
    except Refusal as refusal:
        pulumi.log.warn(f"The stack file was not checked for values that need quotes: {refusal.problems[0]}")
        return {}
    for problem in problems:
        pulumi.log.warn(f"{file.name}: {problem}")
    return config
