"""The safeguards. Each is a piece of the source, what takes its place, and the quick tests that should notice."""

from typing import NamedTuple


class Safeguard(NamedTuple):
    file: str
    text: str
    without: str
    tests: str


REMOVALS, RECOVERY, CUTS = (f"scripted/test_{name}.py" for name in ("removals", "recovery", "cut_connections"))
DATA, OPERATOR, GUARDS = (f"unit/test_{name}.py" for name in ("node_data", "operators_side", "unit_guards"))
BACKUPS, CHARTS = "unit/test_backups_and_upgrades.py", "unit/test_chart_phases.py"
RETIRE, REBOOT, RESTORE = "lifecycle/k3s/retire.py", "lifecycle/reboot.py", "lifecycle/k3s/restore.py"
PATCH, PATCHES = "lifecycle/patch.py", "scripted/test_patches.py"
SHAPES, PATHS = "scripted/test_shapes.py", "scripted/test_proved_paths.py"
STORED, ROTATION = "lifecycle/k3s/rotation/stored.py", "scripted/test_rotation.py"
SNAPSHOTS, SECRETS = "unit/test_snapshots.py", "unit/test_next_secrets.py"
PLANE, FIREWALL = "lifecycle/k3s/control_plane.py", "render/firewall.py"
CNI, CNI_PHASE = "lifecycle/cni/cilium.py", "unit/test_cilium_phase.py"
EXPOSURE, EXPOSED = "lifecycle/cni/exposure.py", "unit/test_exposure.py"

_TABLE = {
    "the quorum before any removal": (RETIRE, "self._safe_survey(self._servers)\n", "pass\n", REMOVALS),
    "the quorum after a drain": (RETIRE, "self._safe_survey(self._servers[index:])", "self._safe_survey([])", REMOVALS),
    "volumes before the cordon": (RETIRE, "    nodes.check()\n", "", REMOVALS),
    "volumes after the cordon": (RETIRE, "put on them.\n        self._check_volumes()", "", REMOVALS),
    "retained volumes": ("lifecycle/k3s/local_volumes.py", 'Policy") != "Delete"', 'Policy") == ""', REMOVALS),
    "budgets without a kubelet": ("kube/drain.py", "(evicted or not host_answers) and ", "", REMOVALS),
    "the quorum before a reboot": (REBOOT, "    refuse_unsafe_restart(survey, name)\n", "", RECOVERY),
    "the quorum after its drain": (REBOOT, "refuse_unsafe_restart(control_plane.survey(), name)", "pass", RECOVERY),
    "the quorum before a patch": (PATCH, "reboot.safe_survey(control_plane, name)", "control_plane.survey()", PATCHES),
    "a patched host's health": (PATCH, "    reboot.await_return(fleet, job, name)\n", "", PATCHES),
    "the Node's boot id": (REBOOT, "kube, boot_id)", "kube)", RECOVERY),
    "the lock": ("lifecycle/lock.py", "        held.take()\n", "", RECOVERY),
    "a split": (PLANE, "        refuse_split(survey)\n", "", RECOVERY),
    "stopping a server that left": (PLANE, "self._stop(survey, name)\n        _release", "_release", REMOVALS),
    "stopping a failed join first": (PLANE, "if name not in survey.voters:", "if False:", REMOVALS),
    "no Node for a nameless member": (PLANE, "get(name)) and member.name:", "get(name)):", REMOVALS),
    "tombstones": (RESTORE, "present=True", "present=False", RECOVERY),
    "the reset server stays down": (RESTORE, "for_good=name == first", "for_good=False", f"{CUTS} -k survivors"),
    "lost servers are shut out": (RESTORE, "if keys or roster.shut_out:", "if keys:", f"{CUTS} -k survivors"),
    "the newest survivor": (RESTORE, "committed.get(name, -1)", "0", RECOVERY),
    "looking after a lost answer": (RESTORE, 'progress(first, f"looking', 'return dict(done=0, said=f"', RECOVERY),
    "the snapshot before an upgrade": (
        "lifecycle/k3s/servers.py",
        "if survey.ready and V",
        "if False and V",
        f"{CUTS} -k an_upg",
    ),
    "k3s's words for a reset": ("node/k3s/reset.py", "if _SUCCESS in said:", "if True:", DATA),
    "k3s's words for a snapshot": ("node/k3s/snapshots.py", 'file["name"] in saved and ', "", DATA),
    "k3s's words for an upload": ("node/k3s/snapshots.py", "copies < 2", "False", DATA),
    "mounts": ("node/cleanup.py", "top = Path(top).resolve()", "top = Path(top)", DATA),
    "Podman's chains": ("node/k3s/pod_rules.py", " if names_a_pod(chains[name])", "", "unit/test_pod_rules.py"),
    "a VM's guard": ("lifecycle/hosts/guard.py", "kept is None or job.vm in kept.split()", "False", OPERATOR),
    "a guard for each VM": (
        "resources/cluster_base.py",
        "on_vm=self._guards.guard,",
        "",
        "mocks/test_graph.py -k guard",
    ),
    "a verb's spelling": ("lifecycle/hosts/login_keys.py", "logins.revoke", "logins.revok", OPERATOR),
    "etcd's steps": ("plan/upgrades.py", "_etcd(running) < least", "False", BACKUPS),
    "the unit's tombstone": ("render/k3s.py", "ExecCondition=/usr/bin/test", "#", GUARDS),
    "the unit's join": ("render/k3s.py", "ExecCondition=/bin/sh", "#", GUARDS),
    "inner ranges from outside": (FIREWALL, "ip daddr {inner} drop", "", GUARDS),
    "forwarding out of the mesh": (FIREWALL, '"{INTERFACE}" drop', '"{INTERFACE}" accept', GUARDS),
    "limited ports": (FIREWALL, 'yield f"{protocol} dport {port} drop"', "pass", GUARDS),
    "private TCP ports": (FIREWALL, "tcp dport {ports} drop", "", GUARDS),
    "private UDP ports": (FIREWALL, "udp dport {ports} drop", "", GUARDS),
    "Traefik's failure policy": ("render/packaged.py", '"abort"', '"reinstall"', GUARDS),
    "the deployed values": ("kube/helm_watch.py", " and self._is_wanted(history[0])", "", CHARTS),
    "a hand edit's fields": ("kube/helm_watch.py", "self._disown(editors)", "pass", CHARTS),
    "an unhealthy release": ("lifecycle/addons/chart_install.py", "if release and _SEEN", "if False and _SEEN", CHARTS),
    "schedules": ("spec/cluster.py", "BeforeValidator(cron_schedule)", "BeforeValidator(str)", BACKUPS),
    "each server's snapshot names": ("plan/k3s.py", "digest(spec.name, server)", "digest(spec.name)", BACKUPS),
    "a rejoining server's credentials": ("node/k3s/control.py", 'DATABASE.with_name("cred"), ', "", DATA),
    "the old leader's lease": ("kube/client.py", "_FINALIZER_SECONDS = 180", "_FINALIZER_SECONDS = 60", RECOVERY),
    "undoing an upgrade": (RESTORE, "snapshot is not None)\n    lost", "False)\n    lost", f"{CUTS} -k undoes"),
    "a held host lock": ("node/system.py", "min(LOCK_SECONDS, Request.seconds * 2 / 3)", "Request.seconds", DATA),
    "a reboot's sessions": (REBOOT, "roster, name)\n    fleet.leave(name)", "roster, name)", RECOVERY),
    "the agent's end": ("remote/key_agent.py", """trap 'kill $agent; rm -rf "$0"'""", "trap 'kill $agent'", OPERATOR),
    "the last output": ("lifecycle/hosts/preflight.py", "os.environ.pop(", "os.environ.get(", OPERATOR),
    "short RSA pins": ("phases/outcomes.py", "keys.short_pin(key)", "key", OPERATOR),
    "secrets in a job's errors": ("plan/record.py", ", hide_input_in_errors=True", "", OPERATOR),
    "a script's output": ("resources/phase.py", "env=remembers", "env=True", "mocks/test_standalone.py -k last_output"),
    "the shared list": ("kube/client.py", "self.servers = sorted(self.servers, ", "self.servers.sort(", OPERATOR),
    "a redirect spares sshd": (FIREWALL, 'else [f"tcp dport {ssh_port} return"]', "else []", "unit/test_endpoints.py"),
    "servers balance until retire": (
        "lifecycle/mesh/connect.py",
        "still_balancing(member, before.member)",
        "member",
        SHAPES,
    ),
    "an offline server stays a peer": ("lifecycle/mesh/prune.py", "if mesh.members[name].offline", "if False", SHAPES),
    "no move without a backend": (
        "node/move_command.py",
        "if not can_serve:",
        "if False:",
        "unit/test_move_command.py",
    ),
    "what setup replaced": ("node/host/setup.py", "_copy(path, _original(path))", "pass", "unit/test_setup.py"),
    "setup in turn": ("lifecycle/hosts/setup.py", "if name not in joined], apply)", "], apply)", SHAPES),
    "a login after setup": ("lifecycle/hosts/setup.py", "not fleet.key_opens(name, None)", "False", SHAPES),
    "files that k3s reads": ("node/host/setup.py", '["files"], held)', '["files"], [])', "unit/test_setup.py"),
    "a server that is cut off": ("node/holder.py", "if not is_a_server:", "if True:", "unit/test_failover.py"),
    "a VM that was left off": ("lifecycle/hetzner/resize.py", 'if vm.status != "running"', "if False", SHAPES),
    "a snapshot before a rotation": (
        STORED,
        "fleet.call_within(LONG_SECONDS, name, snapshots.save,",
        "dict(",
        ROTATION,
    ),
    "every server for a rotation": (STORED, "if unfit := [", "if unfit := [] and [", ROTATION),
    "the new token on all servers": (
        STORED,
        "servers.fleet.each(names, lambda name: servers.fleet.call(name, rotation",
        "servers.fleet.each([], lambda name: servers.fleet.call(name, rotation",
        ROTATION,
    ),
    "revoking again after a restore": (RESTORE, "notes += revoke(control_plane)", "pass", ROTATION),
    "a snapshot's CA": (RESTORE, "data.ca_hash != job.tokens.ca_hash", "False", ROTATION),
    "a snapshot's checksum": ("lifecycle/k3s/backups/snapshot_file.py", "not _is_whole(file)", "False", SNAPSHOTS),
    "a later token in the bucket": (
        "lifecycle/k3s/backups/snapshots.py",
        "origin.cluster in unopened",
        "False",
        SNAPSHOTS,
    ),
    "passwords that are newer than etcd's": ("node/k3s/rotation.py", "    outdate_passwords()", "    pass", SECRETS),
    "the old secrets at a rotation": (
        "lifecycle/hosts/next_secrets.py",
        "(new_secrets(), *before.rotations)",
        "(new_secrets(),)",
        SECRETS,
    ),
    "the original's volumes": ("lifecycle/k3s/backups/rebuild.py", "not source.takes_volumes", "False", ROTATION),
    "the passwords after a refused restore": ("node/k3s/reset.py", "    outdate_passwords()\n", "", DATA),
    "uploads in a drill": ("spec/cluster.py", "None if self.restore_from else ", "", SNAPSHOTS),
    "Cilium's minor versions": (CNI, "if fault := skip_fault(", "if fault := None and skip_fault(", CNI_PHASE),
    "Cilium's crashing agents": ("lifecycle/cni/cilium_pods.py", "self._refuse_crashing(pod)", "pass", CNI_PHASE),
    "ports that Cilium opens": (EXPOSURE, "if seen := abridge(", "if seen := [] and abridge(", EXPOSED),
    "silence that proves nothing": (EXPOSURE, "if names := wait_for(", "if names := [] and wait_for(", EXPOSED),
    "every path after a failed run": ("lifecycle/mesh/connect.py", ", proved=None)", ")", PATHS),
    "pods of an earlier range": (
        "lifecycle/k3s/installer.py",
        "stranded_pods.delete(kube, name, self.plan.cni)",
        "pass",
        "scripted/test_stranded_pods.py",
    ),
    "the workers' private folder": ("phases/sockets.py", "raise PermissionError(path)", "pass", "unit/test_worker.py"),
    "a NodePort's traffic policy": (EXPOSURE, '"selector": AGENT,', '"externalTrafficPolicy": "Local",', EXPOSED),
    "a Traefik that is starting": (
        "lifecycle/balancers/traffic.py",
        "    wait_for(starting, _NEWCOMER_SECONDS)",
        "",
        "unit/test_ingress_phases.py",
    ),
    "a full disk": ("node/serve.py", "*disks.complaints(), ", "", DATA),
}
SAFEGUARDS = {name: Safeguard(*row) for name, row in _TABLE.items()}
