"""The conditions in k3s's unit, and what the firewall's rules drop."""

import re
import shlex
import subprocess

import pytest

from k3mesh.plan import plan_settings
from k3mesh.render.firewall import ruleset
from k3mesh.render.k3s import JOIN_CONFIG, k3s_service
from k3mesh.render.packaged import traefik_config
from tests.unit.layouts import SEGMENT

PLAN = plan_settings(SEGMENT)
ETCD = "/var/lib/rancher/k3s/server/db/etcd"


@pytest.mark.parametrize(
    ("paths", "joining", "starts"),
    [
        (["member/wal"], {}, True),
        ([], {"server": "https://192.0.2.100:6443"}, True),
        ([], {"cluster-init": True}, True),
        ([], {"token": "t"}, False),
        (["member/wal", "tombstone"], {"server": "https://192.0.2.100:6443"}, False),
    ],
)
def test_a_server_starts_only_as_a_member_or_with_somebody_to_join(tmp_path, paths, joining, starts):
    files = {file.path: file.content for file in k3s_service(PLAN.k3s, "server-1", {}, joining).files}
    (tmp_path / "join").write_text(files[JOIN_CONFIG])
    for path in paths:
        (tmp_path / path).mkdir(parents=True)
    unit = (
        files["/etc/systemd/system/k3s.service"].replace(ETCD, str(tmp_path)).replace(JOIN_CONFIG, f"{tmp_path}/join")
    )
    conditions = re.findall(r"^ExecCondition=(?:/usr/bin/)?(.*)", unit, re.MULTILINE)
    assert all(subprocess.run(shlex.split(line)).returncode == 0 for line in conditions) == starts


def drops(role):
    lines = (line.strip() for line in ruleset(PLAN.mesh, PLAN.mesh.profiles[role], 22).splitlines())
    return {line.removesuffix(" drop") for line in lines if line.endswith(" drop")}


def test_what_each_role_drops():
    inner = "ip daddr { 10.44.0.0/16, 10.42.0.0/16, 10.43.0.0/16 }"
    of_nodes = {inner, "tcp dport 2379-2382", "tcp dport 10248-10250", "udp dport 8472", "udp dport 30000-32767"}
    assert drops("agent") >= of_nodes
    assert drops("server") >= of_nodes | {"tcp dport 6443"}
    assert drops("balancer") >= {inner, "tcp dport 6443", 'iifname "k3mesh" oifname != "k3mesh"'}


def test_a_failed_upgrade_of_traefik_uninstalls_nothing():
    assert traefik_config(PLAN.ingress, PLAN.k3s.version, PLAN.addons)["spec"]["failurePolicy"] == "abort"
