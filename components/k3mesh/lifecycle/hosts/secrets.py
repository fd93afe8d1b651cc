"""Once ever: make the cluster's passwords and keys."""

from secrets import token_hex

from k3mesh.phases.jobs import SecretsJob
from k3mesh.phases.outcomes import Generated, Secrets
from k3mesh.remote.keys import new_key


def run(job: SecretsJob) -> Generated:
    return Generated(**dict(new_secrets()), rotate=job.rotate)


def new_secrets() -> Secrets:
    # Hex can be mistaken neither for a K10 token nor for a bootstrap token.
    return Secrets(server_password=token_hex(32), agent_password=token_hex(32), seed=token_hex(32), vm_key=new_key())
