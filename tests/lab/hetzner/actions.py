"""Actions: the changes that go on after the API has answered."""

import threading
import traceback
from dataclasses import dataclass, field

from .cloud import Cloud, now


@dataclass
class Call:
    """One request, as its handler sees it. `doomed` makes the actions that it starts fail."""

    cloud: Cloud
    body: dict = field(default_factory=dict)
    doomed: bool = False

    def start(self, command, kind, record, *, work=None, effect=None, undo=None, after=None, seconds=None):
        """Run `work` on the machines, then `effect` on the records; on failure, `undo` instead of `effect`.

        Servers and floating IPs are locked meanwhile. An action that follows another (`after`) takes over its lock.
        """
        cloud = self.cloud
        if kind != "firewall" and not after:
            cloud.require_idle(record)
            cloud.busy.add(record["id"])
        action = cloud.add(
            "actions",
            command=command,
            status="running",
            progress=0,
            started=now(),
            finished=None,
            resources=[{"id": record["id"], "type": kind}],
            error=None,
            done=threading.Event(),
            holds_lock=True,
        )
        if after:
            after["holds_lock"] = False
        delay = cloud.action_seconds if seconds is None else seconds

        def run():
            if after:
                after["done"].wait()
            if cloud.closed.wait(delay):
                return
            failed = self.doomed or (after and after["error"])
            failure = "Action failed" if failed else _attempt(cloud, work, effect)
            with cloud.lock:
                if failure and undo:
                    undo()
                _finish(cloud, action, failure)

        threading.Thread(target=run, daemon=True).start()
        return action


def _attempt(cloud, work, effect):
    try:
        if work:
            work()
        if effect:
            with cloud.lock:
                effect()
        cloud.update_network()
    except Exception as error:  # A fault of the lab must reach whoever waits for the action.
        traceback.print_exc()
        return f"the lab failed: {error}"
    return None


def _finish(cloud, action, failure):
    action.update(status="error" if failure else "success", progress=100, finished=now())
    if failure:
        action["error"] = {"code": "action_failed", "message": failure}
    if action["holds_lock"]:
        cloud.busy.discard(action["resources"][0]["id"])
    action["done"].set()
