"""Run a user's script for a deletion. It never fails, so no dead host blocks its removal or a destroy."""

from k3mesh.lifecycle.hosts import script
from k3mesh.phases.jobs import ScriptJob
from k3mesh.remote.fleet import Fleet
from k3mesh.remote.report import Failure, progress


def run(fleet: Fleet, job: ScriptJob) -> None:
    if job.script and job.host not in job.access.logins:
        progress(job.host, "is offline, so its on_delete script was not run")
    elif job.script:
        try:
            script.run(fleet, job)
        except Failure as failure:
            progress("on_delete failed, and is not tried again", str(failure))
