"""`setup`: as it is written, as it is planned, and as a host applies it."""

import os

import pytest

from k3mesh.node import system
from k3mesh.node.host import script, setup
from k3mesh.plan import plan_settings
from k3mesh.plan.setup import KUBELET_SYSCTLS
from k3mesh.resources.setup_files import with_project_files
from k3mesh.spec import Refusal
from tests.unit.layouts import HETZNER, SEGMENT, edited, plan_file, problems_of
from tests.unit.test_forecast import ALL_SERVERS, foresee, told

STACK = """config:
  k3mesh:cluster:
    name: prod
    version: v1.36.2+k3s1
    pools: {node: {role: server, hosts: {node-1: 192.0.2.21}}}
    setup: {files: {/etc/a: {content: x, mode: %s}}}
"""
AUDITED = {"k3s.kube-apiserver-arg": "audit-policy-file=/etc/audit.yaml"}


def setup_of(written, name):
    mesh = plan_settings(written).mesh
    return mesh.setup_of(mesh.members[name])


def test_a_pools_setup_goes_on_top_of_the_clusters():
    common = {"packages": "jq", "sysctl": {"vm.swappiness": 1}, "files": {"/a": "1", "/b": "1"}, "script": "a\n"}
    own = {
        "packages": ["NetworkManager-tui", "mod_ssl"],
        "sysctl": {"vm.swappiness": 0},
        "files": {"/b": " 2 "},
        "script": "b\n",
    }
    written = edited(SEGMENT, {"setup": common, "pools.agent.setup": own})
    agent, balancer = setup_of(written, "agent-1"), setup_of(written, "lb-1")
    assert (agent.packages, agent.sysctl, agent.scripts) == (
        ("NetworkManager-tui", "jq", "mod_ssl"),
        {"vm.swappiness": "0"},
        ("a\n", "b\n"),
    )
    assert [[file.content for file in one.files.values()] for one in (agent, balancer)] == [["1", " 2 "], ["1", "1"]]


@pytest.mark.parametrize("typed", ['"0640"', '"640"', "0640", "640", "0o640"])
def test_a_mode_is_octal_however_it_is_typed(typed):
    assert plan_file(STACK % typed).mesh.setups["node"].files["/etc/a"].mode == 0o640


@pytest.mark.parametrize(
    ("given", "path", "words"),
    [
        ({"files": {"/a": {"content": "", "mode": 420}}}, "files./a.mode", 'in quotes, like "0644"'),
        ({"files": {"/a": {"content": "", "mode": "rw"}}}, "files./a.mode", "in octal"),
        ({"files": {"etc/a": "x"}}, "files.etc/a", "absolute path"),
        ({"files": {"/etc/../a": "x"}}, "files./etc/../a", "absolute path"),
        ({"files": {"/a": {"mode": "0600"}}}, "files./a", "has no text"),
        ({"files": {"/a": {"content": "x", "secret": "y"}}}, "files./a", "content and secret"),
        ({"files": {"/a": {"contents": "x"}}}, "files./a.contents", "Did you mean content?"),
        ({"files": {"/a": "x", "/a/b": "y"}}, "files./a", "also the folder of /a/b"),
        ({"files": {"/a": "x" * 256_001}}, "files./a.content", "up to 256000"),
        (
            {"files": {"/etc/rancher/k3s/config.yaml.d/a.yaml": "x"}},
            "files./etc/rancher/k3s/config.yaml.d/a.yaml",
            "under k3s",
        ),
        ({"files": {"/etc/wireguard/k3mesh.conf": "x"}}, "files./etc/wireguard/k3mesh.conf", "belongs to k3mesh"),
        ({"files": {"/var/lib/rancher/k3s/server/token": "x"}}, "files./var/lib/rancher/k3s/server/token", "own data"),
        ({"packages": "jq;reboot"}, "packages[0]", "Name a package bare"),
        ({"packages": ["openssh-server-"]}, "packages[0]", "Name a package bare"),
        ({"sysctl": {"../etc/a": 1}}, "sysctl.../etc/a", "like vm.max_map_count"),
        ({"sysctl": {"vm.a": "1\nkernel.b = 2"}}, "sysctl.vm.a", "line break"),
        ({"sysctl": {"net.ipv4.ip_forward": 0}}, "sysctl.net.ipv4.ip_forward", "cuts off every pod"),
        ({"sysctl": {"net.ipv4.ip_forward": True}}, "sysctl.net.ipv4.ip_forward", "like 1 or 0"),
        ({"files": {"/a": {"source": ""}}}, "files./a", "has no text"),
        ({"files": {"/root/.ssh/authorized_keys": "x"}}, "files./root/.ssh/authorized_keys", "shut k3mesh out"),
        ({"files": {"/etc/ssh/ssh_host_rsa_key": "x"}}, "files./etc/ssh/ssh_host_rsa_key", "has pinned"),
    ],
)
def test_a_mistake_names_its_key_and_fix(given, path, words):
    ((found, text),) = problems_of(SEGMENT | {"setup": given}).items()
    assert (found, words in text) == (f"setup.{path}", True), text


def test_protected_kernel_defaults_are_set_on_nodes_alone():
    written = edited(HETZNER, {"k3s.protect-kernel-defaults": True})
    assert [setup_of(written, name).sysctl for name in ("web-1", "lb-1")] == [KUBELET_SYSCTLS, {}]
    assert (
        "must be 10" in problems_of(written | {"setup": {"sysctl": {"kernel.panic": 0}}})["setup.sysctl.kernel.panic"]
    )


def test_a_file_that_a_new_vm_would_lack_is_refused_until_setup_has_it():
    assert "Put /etc/audit.yaml under setup.files" in problems_of(edited(HETZNER, AUDITED))["k3s.kube-apiserver-arg"]
    assert (
        plan_settings(edited(HETZNER, AUDITED | {"pools.server.setup.files": {"/etc/audit.yaml": "x"}})).warnings == []
    )


def test_k3s_restarts_only_for_a_file_that_its_flags_name():
    files = {"/etc/audit.yaml": "1", "/etc/motd": "1"}
    written, applied = (
        edited(SEGMENT, AUDITED | {"pools.server.setup.files": files}),
        "apply setup server-1 server-2 server-3",
    )
    assert told(foresee(written, {"pools.server.setup.files": files | {"/etc/motd": "2"}})) == [applied]
    assert told(foresee(written, {"pools.server.setup.files": files | {"/etc/audit.yaml": "2"}})) == [
        applied,
        *ALL_SERVERS,
    ]


def test_the_projects_files_are_read_as_windows_saves_them(tmp_path):
    (tmp_path / "a.sh").write_bytes("\ufefftrue\r\nfalse".encode())
    written = SEGMENT | {"setup": {"script": "./a.sh", "files": {"/a": {"source": "a.sh"}}}}
    planned = with_project_files(plan_settings(written), tmp_path).mesh.setups["lb"]
    assert (planned.scripts, planned.files["/a"].content) == (("true\nfalse\n",), "true\nfalse")
    (tmp_path / "a.sh").write_bytes(b"\xff")
    with pytest.raises(Refusal, match=r"setup.script: ./a.sh must be UTF-8"):
        with_project_files(plan_settings(written), tmp_path)
    with pytest.raises(Refusal, match=r"apt-get update cannot be read.*'script: \|'"):
        with_project_files(plan_settings(SEGMENT | {"setup": {"script": "apt-get update"}}), tmp_path)


@pytest.fixture
def apply(tmp_path, monkeypatch):
    for module in (system, setup):
        monkeypatch.setattr(module, "STATE", tmp_path / "state")
    monkeypatch.setattr(system, "LOCK", tmp_path / "lock")
    monkeypatch.setattr(script, "_IN_MEMORY", str(tmp_path))
    monkeypatch.setattr(setup, "_SYSCTLS", tmp_path)
    monkeypatch.setattr(setup, "READ_BY_K3S", tmp_path / "digests")
    nothing = {"packages": [], "files": {}, "digests": {}, "scripts": [], "sysctl": {}, "revision": "1"}
    return lambda **parts: setup.apply(nothing | parts)


def test_what_a_file_replaced_comes_back_however_often_it_was_written(apply, tmp_path):
    theirs, link, new = (tmp_path / name for name in ("theirs", "link", "folder/new"))
    theirs.write_text("theirs")
    theirs.chmod(0o640)
    link.symlink_to("nowhere")
    for text in ("first", "second"):
        apply(files={str(path): (text, 0o666) for path in (theirs, link, new)})
        assert {(path.read_text(), path.stat().st_mode & 0o777) for path in (theirs, link, new)} == {(text, 0o666)}
    apply()
    assert (theirs.read_text(), theirs.stat().st_mode & 0o777, os.readlink(link)) == ("theirs", 0o640, "nowhere")
    assert not new.exists()


def test_a_sysctl_gets_its_earlier_value_back(apply, tmp_path):
    file = tmp_path / "net/eth0.7/mtu"
    file.parent.mkdir(parents=True)
    file.write_text("1\n")
    for value in ("2", "3"):
        apply(sysctl={"net.eth0/7.mtu": value})
        assert file.read_text() == f"{value}\n"
    apply()
    assert file.read_text() == "1\n"
    with pytest.raises(system.HostError, match=r"the sysctl net.none cannot be 1: No such file"):
        apply(sysctl={"net.none": "1"})


def test_forwarding_stays_on_when_it_leaves_the_list(apply, tmp_path):
    system.write(file := tmp_path / "net/ipv4/ip_forward", "0\n")
    apply(sysctl={"net.ipv4.ip_forward": "1"})
    apply()
    assert file.read_text() == "1\n"


@pytest.mark.parametrize("edited_to", ["new", None])
def test_a_file_that_k3s_reads_changes_only_as_it_restarts(apply, tmp_path, edited_to):
    file, other = tmp_path / "policy", tmp_path / "other"

    def give(text):
        wanted = {str(other): "other"} | ({str(file): text} if text else {})
        apply(files={path: (content, 0o600) for path, content in wanted.items()}, digests=wanted)

    give("old")
    (tmp_path / "digests").write_text(f'# A comment\n{{"{file}": "old"}}\n')
    for text, after_a_restart in (("old", "old"), (edited_to, edited_to)):
        give("reverted")
        give(text)
        assert file.read_text() == "old"
        setup.write_held_locked()
        assert (system.read(file), other.read_text()) == (after_a_restart, "other")


def test_a_failed_script_leaves_it_unfinished(apply):
    apply()
    with pytest.raises(system.HostError, match="exited with 3"):
        apply(scripts=["exit 3"])
    assert setup.revision() == setup.UNFINISHED
