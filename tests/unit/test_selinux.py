"""What changes on a host where SELinux is on, and what doctor makes of its denials."""

import re

import pytest

from k3mesh.diagnose.doctor.drift import fingerprint
from k3mesh.diagnose.doctor.verdicts import judge
from k3mesh.node.host import denials, selinux
from k3mesh.plan.roster import assumed_roster
from k3mesh.render.desired import DesiredState
from k3mesh.render.service import File
from tests.unit.layouts import SEGMENT, deployed, edited
from tests.unit.made_up_facts import World

UNITS = ["k3mesh-keepalived.service", "k3s-agent.service"]


def record(source, details, *, when=2000, action="read open", permissive=0):
    return (
        f"type=AVC msg=audit({when}.512:77): avc:  denied  {{ {action} }} for  pid=812 {details} "
        f"scontext=system_u:system_r:{source}:s0 tcontext=system_u:object_r:var_run_t:s0 tclass=file "
        f"permissive={permissive}\n"
    )


@pytest.mark.parametrize(
    ("records", "found"),
    [
        (record("keepalived_t", 'comm="keepalived" name="down"') * 2, "keepalived may not read, open down (var_run_t)"),
        (
            record("container_runtime_t", 'comm="k3s" dest=443', action="name_connect").replace("type=AVC msg=", ""),
            "k3s may not name_connect port 443 (var_run_t)",
        ),
        (record("init_t", 'comm="(k3s)" name="k3s"', action="execute"), "(k3s) may not execute k3s (var_run_t)"),
        (record("keepalived_t", 'comm="keepalived"', when=999), None),
        (record("keepalived_t", 'comm="keepalived"', permissive=1), None),
        (record("haproxy_t", 'comm="haproxy" src=8404'), None),
        (record("httpd_t", 'comm="nginx" name="index.html"'), None),
        (record("container_t", 'comm="app" path="/etc/k3mesh"'), None),
    ],
)
def test_only_recent_denials_of_our_services_count(records, found):
    assert denials.concerning(records, UNITS, since=1000) == ([found] if found else [])


def test_keepalived_tracks_the_files_that_the_others_write_in_a_folder_with_its_label():
    plan = deployed(SEGMENT)
    roster = assumed_roster(plan.mesh)
    confined = roster.entries["lb-1"].model_copy(update={"selinux": True})
    desired = DesiredState(roster.next(entries=roster.entries | {"lb-1": confined}), balancers=plan.balancers)
    for name, folder in (("lb-1", "keepalived-k3mesh"), ("lb-2", "k3mesh")):
        services = list(desired.services(name))
        texts = "".join(file.content for service in services for file in service.files)
        assert set(re.findall(r"/run/([\w-]+)/(?:haproxy-down|balancer-unfit)", texts)) == {folder}
        assert [folder in line.split() for line in re.findall("RuntimeDirectory=(.*)", texts)] == [True] * 3
        assert services[-1].folders == (f"/run/{folder}",)


@pytest.mark.parametrize(("flags", "added"), [({}, [selinux.K3S_CONFIG]), ({"selinux": False}, [])])
def test_k3s_is_told_unless_the_stack_file_has_its_own_word(flags, added):
    (service,) = DesiredState(k3s=deployed(edited(SEGMENT, {"pools.agent.k3s": flags})).k3s).services("agent-1")
    assert [*selinux.with_k3s_config(service.for_host())["files"]] == [*service.for_host()["files"], *added]


def test_doctor_expects_the_drop_in_just_where_selinux_is_on():
    def found():
        return [(finding.code, finding.hosts) for finding in judge(world.case())]

    world, drop_in = World(), File(**selinux.K3S_CONFIG)
    world.set("agent-1 lb-1", selinux=True)
    assert found() == [("drift-files", ("agent-1",))]
    for name in ("agent-1", "agent-2"):
        world.hosts[name]["files"][drop_in.path] = fingerprint(drop_in)
        world.set(name, config_files=[drop_in.path])
    assert found() == [("drift-foreign-config", ("agent-2",))]


def test_doctor_names_a_denial_with_its_host():
    world = World()
    world.set("lb-2", selinux=True, denials=["haproxy may not name_bind port 6443 (unreserved_port_t)"])
    (finding,) = judge(world.case())
    assert finding.hosts == ("lb-2",)
    assert "SELinux has refused" in finding.cause
    assert "port 6443" in finding.cause
