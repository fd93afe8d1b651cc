"""Preflight's verdicts, on made-up facts."""

from types import SimpleNamespace

import pytest

from k3mesh.lifecycle.hosts import preflight
from k3mesh.lifecycle.hosts.host_checks import judge
from k3mesh.plan import plan_settings
from k3mesh.remote.report import Failure
from tests.unit.layouts import SEGMENT, edited

MESH = plan_settings(SEGMENT).mesh
NEW_HOST = {
    "os": "debian",
    "os_version": "12",
    "machine": "x86_64",
    "systemd": True,
    "kernel_wireguard": True,
    "tun": True,
    "memory_cgroup": True,
    "wireguard_go": True,
    "missing_modules": [],
    "offers_modules": False,
    "cloud_setup": False,
    "noexec": [],
    "suits_new_kubelets": True,
    "pi_command_line": None,
    "confines_tunnel_port": False,
    "skew": 0.4,
    "routes": [["192.0.2.0/24", "eth0"]],
    "listening": {"tcp": [22], "udp": [68]},
    "existing_paths": [],
    "marker": None,
    "machine_id": "cloned from one image",
    "firewall": None,
}


def marker(name, **changes):
    member = MESH.members[name]
    written = {"node": name, "role": member.role, "mesh_address": member.mesh_address, "mesh_cidr": MESH.cidr}
    return {"marker": written | {"owner": "us", "fixed": MESH.fixed} | changes}


def verdicts(changes, mesh=MESH):
    facts = {
        name: NEW_HOST
        | {"links": {"eth0": [f"{member.addresses[0]}/24"]}, "boot_id": name, "hostname": name}
        | changes.get(name, {})
        for name, member in mesh.members.items()
    }
    return list(map(str, judge(mesh, ["now", "us"], facts)))


HOLDS_VIP = {"links": {"eth0": ["192.0.2.11/24", "192.0.2.100/32"]}}
IN_USE = {"existing_paths": ["/usr/local/bin/k3s"], "routes": [["10.42.1.0/24", "flannel.1"]]}
ROCKY_10 = {"os": "rocky", "os_version": "10.0", "wireguard_go": False}
FINE = [
    ("agent-1", {"os": "ubuntu", "os_version": "22.04", "machine": "aarch64"}),
    ("agent-1", {"os_version": ""}),
    ("server-1", {"os": "almalinux", "os_version": "9.7", "wireguard_go": False}),
    ("agent-1", ROCKY_10 | {"missing_modules": ["br_netfilter"], "offers_modules": True}),
    ("lb-1", {"os": "rhel", "os_version": "10.1", "cloud_setup": True}),
    ("agent-1", {"kernel_wireguard": False}),
    ("agent-1", {"routes": [["0.0.0.0/1", "tun0"], ["10.45.0.1", "eth1"]]}),
    ("agent-1", {"listening": {"tcp": [6443, 2379], "udp": []}}),
    ("agent-1", IN_USE | marker("agent-1")),
    ("agent-1", {"confines_tunnel_port": True}),
    ("agent-2", {"hostname": "agent-1"}),
    ("lb-1", {"memory_cgroup": False, "suits_new_kubelets": False, "hostname": "server-1"}),
    ("lb-1", HOLDS_VIP | marker("lb-1")),
]
FAULTY = [
    ("agent-1", {"os_version": "11"}, "its OS is debian 11"),
    ("agent-1", {"os": "ubuntu", "os_version": "20.04"}, "Ubuntu 22.04+"),
    ("agent-1", {"os": "rocky", "os_version": "8.10"}, "its OS is rocky 8.10"),
    ("agent-1", {"os": "fedora", "os_version": "42"}, "its OS is fedora"),
    ("agent-1", ROCKY_10 | {"kernel_wireguard": False}, "switch FIPS mode off"),
    ("agent-1", ROCKY_10 | {"missing_modules": ["br_netfilter"]}, "kernel-modules-extra-$(uname -r), or remove"),
    ("agent-1", ROCKY_10 | {"cloud_setup": True}, "systemctl disable nm-cloud-setup.service nm-cloud-setup.timer"),
    ("agent-1", {"machine": "armv7l"}, "amd64 or arm64"),
    ("agent-1", {"systemd": False}, "systemd is not running"),
    ("agent-1", {"kernel_wireguard": False, "tun": False}, "neither WireGuard"),
    ("agent-1", {"memory_cgroup": False}, "cgroup_enable=memory"),
    (
        "agent-1",
        {"memory_cgroup": False, "pi_command_line": "/boot/firmware/cmdline.txt"},
        "to the one line of /boot/firmware/cmdline.txt",
    ),
    ("agent-1", {"missing_modules": ["vxlan", "overlay"]}, "cannot load vxlan, overlay"),
    ("agent-1", {"missing_modules": ["vxlan"], "os": "ubuntu", "os_version": "22.04"}, "install linux-modules-extra"),
    ("agent-1", {"noexec": ["/var"]}, "mount -o remount,exec /var; or mount"),
    ("agent-1", {"suits_new_kubelets": False}, "it has cgroup v1"),
    ("server-3", {"hostname": "server-1"}, "same host name as server-1"),
    ("agent-1", {"skew": 31}, "31 s ahead of"),
    ("agent-1", {"skew": -90}, "90 s behind"),
    ("agent-1", {"existing_paths": ["/usr/local/bin/k3s"]}, "not this cluster's (/usr/local/bin/k3s)"),
    ("agent-1", {"links": {"k3mesh": []}}, "a link named k3mesh"),
    ("agent-1", {"routes": [["10.43.8.0/24", "eth1"]]}, "10.43.8.0/24 on eth1 overlaps network.serviceCidr"),
    ("agent-1", {"routes": [["10.44.0.7", ""]]}, "overlaps network.meshCidr"),
    ("agent-1", {"listening": {"tcp": [], "udp": [51820]}}, "UDP port 51820 is in use"),
    ("server-1", {"listening": {"tcp": [2379], "udp": []}}, "TCP port 2379 is in use"),
    ("lb-1", {"listening": {"tcp": [6443], "udp": []}}, "TCP port 6443 is in use"),
    ("agent-2", {"boot_id": "agent-1"}, "the same machine as agent-1"),
    ("agent-1", marker("agent-1", owner="them"), "of another cluster"),
    ("agent-1", marker("agent-1", format=3), "A newer k3mesh stored this cluster in format 3"),
    ("agent-1", marker("agent-2"), "already the node agent-2"),
    ("agent-1", marker("agent-1", role="server"), "cannot become agent"),
    ("agent-1", marker("agent-1", mesh_address="10.44.0.9"), "cannot be renumbered"),
    ("agent-1", marker("agent-1", fixed=MESH.fixed | {"network.podCidr": "10.9.0.0/16"}), "when it was 10.9.0.0/16"),
    ("server-1", HOLDS_VIP | marker("server-1"), "(192.0.2.100) is one of its own addresses"),
    ("lb-1", HOLDS_VIP, "(192.0.2.100) is one of its own addresses"),
    ("lb-1", {"links": {"eth0": ["192.0.2.11/28"]}}, "none of its links (eth0 192.0.2.11/28) fits"),
    ("lb-1", {"firewall": {"kind": "ufw", "allows": []}}, "\nufw allow from 192.0.2.12\n"),
]


@pytest.mark.parametrize(("name", "facts"), FINE)
def test_a_sound_host_passes(name, facts):
    assert verdicts({name: facts}) == []


@pytest.mark.parametrize(("name", "facts", "words"), FAULTY, ids=[case[2] for case in FAULTY])
def test_a_fault_is_named_with_its_host(name, facts, words):
    (verdict,) = verdicts({name: facts})
    assert verdict.startswith(f"{name}: ")
    assert words in verdict


def test_open_firewall_on_a_pool_spares_its_hosts_the_advice_unless_one_says_no():
    lb_2 = {"address": "192.0.2.12", "openFirewall": False}
    mesh = plan_settings(edited(SEGMENT, {"pools.lb.openFirewall": True, "pools.lb.hosts.lb-2": lb_2})).mesh
    closed = {"firewall": {"kind": "firewalld", "allows": []}}
    (verdict,) = verdicts({"lb-1": closed, "lb-2": closed}, mesh)
    assert verdict.startswith("lb-2: firewalld would drop the cluster's traffic. Set openFirewall: true")


def test_all_faults_of_all_hosts_come_at_once():
    found = verdicts({"agent-1": {"skew": 99, "systemd": False}, "server-3": {"machine": "i686"}})
    assert [verdict.partition(":")[0] for verdict in found] == ["agent-1", "agent-1", "server-3"]


def test_naming_the_link_allows_a_vip_from_another_subnet():
    mesh = plan_settings(edited(SEGMENT, {"endpoint": {"vip": "203.0.113.9/29", "interface": "eth0"}})).mesh
    assert verdicts({}, mesh) == []


@pytest.mark.parametrize(("name", "port"), [("lb-1", 443), ("lb-1", 10405), ("agent-1", 80)])
def test_a_port_must_be_free_when_it_is_first_taken_even_on_a_host_that_has_joined(name, port):
    listening = {"listening": {"tcp": [22, port], "udp": []}}
    for joined in ({}, marker(name)):
        (verdict,) = verdicts({name: listening | joined})
        assert verdict.startswith(f"{name}: TCP port {port} is in use")
    assert verdicts({name: listening | marker(name, ports=[port])}) == []
    assert verdicts({"server-1": listening}) == []


def test_a_marker_that_fixed_servicelb_no_longer_does():
    assert verdicts({"server-1": marker("server-1", fixed=MESH.fixed | {"k3s.disable": "servicelb"})}) == []


@pytest.mark.parametrize(
    ("changes", "refused"),
    [
        ({"version": "v1.35.0+k3s1"}, ["agent-1", "server-1"]),
        ({"version": "v1.34.9+k3s1"}, []),
        ({"k3s.kubelet-arg": ["max-pods=50", "--fail-cgroupv1=false"]}, []),
        ({"k3s.kubelet-arg": ["fail-cgroupv1=true"]}, ["agent-1", "server-1"]),
        ({"pools.agent.k3s.kubelet-arg": "fail-cgroupv1=false"}, ["server-1"]),
        ({"pools.server.k3s.kubelet-arg": "config=/etc/kubelet.yaml"}, ["agent-1"]),
    ],
)
def test_cgroup_v1_is_refused_only_where_the_kubelet_would_refuse_it(changes, refused):
    mesh = plan_settings(edited(SEGMENT, changes)).mesh
    found = verdicts({name: {"suits_new_kubelets": False} for name in ("agent-1", "server-1")}, mesh)
    assert [verdict.partition(":")[0] for verdict in found] == refused


@pytest.mark.parametrize(
    ("changes", "modules"),
    [
        ({}, ["overlay", "vxlan", "br_netfilter"]),
        ({"cni": "none"}, ["overlay"]),
        ({"pools.agent.k3s.snapshotter": "native"}, ["vxlan", "br_netfilter"]),
    ],
)
def test_a_host_is_asked_only_for_the_modules_that_it_will_use(changes, modules):
    mesh = plan_settings(edited(SEGMENT, changes | {"version": "v1.34.9+k3s1"})).mesh
    assert [mesh.kernel_needs(mesh.members[name]) for name in ("agent-1", "lb-1")] == [modules, []]


def test_a_low_mesh_port_is_refused_where_apparmor_forbids_it():
    mesh = plan_settings(edited(SEGMENT, {"network.port": 443})).mesh
    (verdict,) = verdicts({"lb-1": {"confines_tunnel_port": True}}, mesh)
    assert verdict.startswith("lb-1: AppArmor's profile for wg-quick forbids UDP port 443")


@pytest.mark.parametrize("address", ["127.0.1.1", "::1", "0.0.0.0", "fe80::1"])
def test_a_name_must_resolve_to_an_address_that_others_can_dial(address):
    def resolved(found):
        fleet = SimpleNamespace(ssh=lambda name: SimpleNamespace(resolve=lambda host: found))
        return preflight._resolve(fleet, "nuc", ("nuc.example.com",))

    assert resolved(["192.0.2.9"]) == ("192.0.2.9",)
    with pytest.raises(Failure, match=f"nuc: nuc.example.com resolves to {address} on this machine"):
        resolved(["192.0.2.9", address])
