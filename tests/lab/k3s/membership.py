"""Keeps etcd's members and the Nodes in step. Only the server of etcd's leader does this."""

import time

from .client import STRATEGIC
from .process import Failure, log

NAME = "etcd.k3s.cattle.io/node-name"
ADDRESS = "etcd.k3s.cattle.io/node-address"
REMOVE = "etcd.k3s.cattle.io/remove"
REMOVED = "etcd.k3s.cattle.io/removed-node-name"
FINALIZER = "wrangler.cattle.io/managed-etcd-controller"
_STALLED_SECONDS = 300
_LEASE_SECONDS = 45


def node_metadata(member):
    """What a server puts on its own Node."""
    if member.standalone:
        return {"labels": {"node-role.kubernetes.io/control-plane": "true"}}
    return {
        "labels": {"node-role.kubernetes.io/control-plane": "true", "node-role.kubernetes.io/etcd": "true"},
        "annotations": {NAME: member.name, ADDRESS: member.address},
        "finalizers": [FINALIZER],
    }


class Membership:
    def __init__(self, etcd, api, was_reset=False):
        # Restored data holds the old leader's lease, without which no Node is finalized.
        self._lease_ends = time.monotonic() + _LEASE_SECONDS * was_reset
        self._etcd = etcd
        self._api = api
        self._learning_since = {}

    def reconcile(self, nodes):
        members = self._etcd.members()
        steps = [(self._promote, member) for member in members if member.get("isLearner")]
        steps += [(self._follow_node, node, members) for node in nodes.values()]
        for step, *arguments in steps:
            try:
                step(*arguments)
            except Failure as error:  # a stuck learner must not hold up the removal of a dead voter
                log(f"Managing etcd members: {error}")

    def _promote(self, learner):
        since = self._learning_since.setdefault(learner["ID"], time.monotonic())
        stalled = time.monotonic() - since > _STALLED_SECONDS
        if stalled or learner.get("name"):
            self._etcd.call("cluster/member/remove" if stalled else "cluster/member/promote", ID=learner["ID"])
            log(f"{'Evicted' if stalled else 'Promoted'} learner {learner.get('name')}")

    def _follow_node(self, node, members):
        metadata = node["metadata"]
        path = f"/api/v1/nodes/{metadata['name']}"
        notes = metadata.get("annotations", {})
        member = next((member for member in members if _is_named_by(member, notes)), None)
        if notes.get(NAME) == "":  # a member that never started: nothing is removed, and the finalizer stays
            if "deletionTimestamp" not in metadata and FINALIZER not in metadata.get("finalizers", []):
                self._api.patch(path, {"metadata": {"finalizers": [FINALIZER]}}, STRATEGIC)
        elif "deletionTimestamp" in metadata and FINALIZER in metadata.get("finalizers", []):
            if time.monotonic() < self._lease_ends:
                return
            self._remove(member, members)
            self._api.patch(path, {"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}}, STRATEGIC)
        elif NAME in notes and REMOVED in notes:  # it has joined again
            self._api.patch(path, {"metadata": {"annotations": {REMOVE: None, REMOVED: None}}})
        elif NAME in notes and notes.get(REMOVE) == "true":
            self._remove(member, members)
            self._api.patch(path, {"metadata": {"annotations": {REMOVED: notes[NAME], NAME: None, ADDRESS: None}}})
        elif NAME in notes or REMOVED in notes:
            self._report(path, node, votes=bool(member) and not member.get("isLearner"))

    def _remove(self, member, members):
        if not member:
            return
        if member["name"] != self._etcd.name:
            self._etcd.call("cluster/member/remove", ID=member["ID"])
            log(f"Removed {member['name']} from the etcd cluster")
            return
        heirs = [other for other in members if other is not member and not other.get("isLearner")]
        if heirs:  # a different one each second, since any of them may be down
            self._etcd.call("maintenance/transfer-leadership", targetID=heirs[int(time.time()) % len(heirs)]["ID"])
        raise Failure("not removing self from etcd cluster")

    def _report(self, path, node, votes):
        reason = "MemberNotLearner" if votes else "NotAMember"
        condition = {"type": "EtcdIsVoter", "status": str(votes), "reason": reason}
        if not any(condition.items() <= present.items() for present in node["status"].get("conditions", [])):
            self._api.patch(f"{path}/status", {"status": {"conditions": [condition]}}, STRATEGIC)


def _is_named_by(member, notes):
    return NAME in notes and member.get("name") == notes[NAME] and notes.get(ADDRESS, "?") in member["peerURLs"][0]
