"""Once ever: make the cluster's passwords and keys."""

from secrets import token_hex

from k3mesh.phases.jobs import Job
from k3mesh.phases.outcomes import Generated
from k3mesh.remote.keys import new_key


def run(job: Job) -> Generated:
    # Hex can be mistaken neither for a K10 token nor for a bootstrap token.
    return Generated(server_password=token_hex(32), agent_password=token_hex(32), seed=token_hex(32), vm_key=new_key())
