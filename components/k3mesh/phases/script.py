"""Run a user's script on one host of a mesh."""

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
    with Fleet(job.access) as fleet:
        asked = {"script": job.script, "stdin": job.stdin, "seconds": job.seconds}
        return Printed(stdout=fleet.call(job.host, "script.run", within=job.seconds + _GRACE_SECONDS, **asked))
