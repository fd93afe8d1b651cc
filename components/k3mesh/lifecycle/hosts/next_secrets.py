"""When `rotate` changes: add new passwords and keys to the old ones, so that they are stored before any is used."""

import os

from k3mesh.lifecycle.hosts.secrets import new_secrets
from k3mesh.phases.jobs import SecretsJob
from k3mesh.phases.outcomes import Generated
from k3mesh.remote.report import Failure


def run(job: SecretsJob) -> Generated:
    if not (printed := os.environ.get("PULUMI_COMMAND_STDOUT")):
        raise Failure("Pulumi did not hand over the present secrets, so none was replaced. Upgrade pulumi-command.")
    before = Generated.model_validate_json(printed)
    if job.rotate == before.rotate and not before.rotations:
        return before
    first = job.server_token or before.server_password, job.agent_token or before.agent_password
    rotations = before.rotations if job.rotate == before.rotate else (new_secrets(), *before.rotations)
    first_passwords = tuple(dict.fromkeys((*before.first_passwords, first)))
    return before.model_copy(update={"rotate": job.rotate, "rotations": rotations, "first_passwords": first_passwords})
