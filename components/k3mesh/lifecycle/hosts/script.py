"""Run a user's script on one host of a mesh."""

from k3mesh.node.host import script
from k3mesh.phases.jobs import ScriptJob
from k3mesh.phases.outcomes import Printed
from k3mesh.remote.fleet import Fleet

# The host's own deadline comes first, since its error has the script's last words.
_GRACE_SECONDS = 30


def run(fleet: Fleet, job: ScriptJob) -> Printed:
    seconds = job.seconds + _GRACE_SECONDS
    return Printed(stdout=fleet.call_within(seconds, job.host, script.run, job.script, job.stdin, job.seconds))
