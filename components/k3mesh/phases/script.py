"""Run a user's script on one host of a mesh."""

import os

from k3mesh.phases.fleet import Fleet
from k3mesh.phases.jobs import AccessJob
from k3mesh.phases.report import Outcome

# The host's own deadline comes first, since its error has the script's last words.
_GRACE_SECONDS = 30


class ScriptJob(AccessJob):
    host: str
    script: str
    seconds: int
    stdin: str = ""
    reconcile: int = 0


class Printed(Outcome):
    stdout: str = ""


def run(job: ScriptJob) -> Printed:
    if job.host not in job.access.logins:
        last = Printed.model_validate_json(os.environ.get("PULUMI_COMMAND_STDOUT") or "{}")
        return Printed(stdout=last.stdout, warnings=(f"{job.host} is offline. The script runs once it is back.",))
    with Fleet(job.access) as fleet:
        asked = {"script": job.script, "stdin": job.stdin, "seconds": job.seconds}
        return Printed(stdout=fleet.call(job.host, "script.run", within=job.seconds + _GRACE_SECONDS, **asked))
