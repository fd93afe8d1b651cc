"""What a host says of its kernel, asked of the real kmod and real mounts in a throwaway root."""

import json

import pytest

from tests.unit.layouts import NODE_PROGRAM

pytestmark = pytest.mark.daemons

# An empty /proc hides what this machine's kernel has built in, and the root has no /sys.
BARE = "mount -t tmpfs none /proc"
MODULES = """
folder=/lib/modules/$(uname -r); mkdir -p $folder
touch $folder/modules.order; echo kernel/fs/overlayfs/overlay.ko > $folder/modules.builtin; depmod 2>/dev/null
"""
PI = "mkdir -p /proc/device-tree /boot/firmware; printf 'Raspberry Pi 5 Model B\\0' > /proc/device-tree/model"
PROFILES = "/sys/kernel/security/apparmor/profiles"


def answer(daemon_check, question, setup="", files=None):
    script = f'{setup}\nexec python3 -c "import json; from node.host.kernel import *; print(json.dumps({question}))"'
    done = daemon_check(["sh", "-ec", script], NODE_PROGRAM | (files or {}))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_module_is_missing_unless_it_is_built_in_or_may_be_loaded(daemon_check):
    files = {"/etc/modprobe.d/hardening.conf": "install vxlan /bin/false\n"}
    question = "[has_module(name) for name in ('overlay', 'vxlan', 'br_netfilter')]"
    assert answer(daemon_check, question, BARE + MODULES, files) == [True, False, False]


def test_a_folder_that_is_yet_to_be_made_has_the_options_of_its_mount(daemon_check):
    setup = "mount -t tmpfs -o noexec none /var; mkdir -p /var/lib/rancher; mount -t tmpfs none /var/lib/rancher"
    question = "[noexec_mount(path) for path in ('/var/lib/new/data', '/var/lib/rancher/k3s', '/usr/local/bin')]"
    assert answer(daemon_check, question, setup) == ["/var", None, None]


def test_a_raspberry_pi_names_the_command_line_that_it_boots_with(daemon_check):
    # The old place holds only a note that the file has moved.
    files = {"/boot/cmdline.txt": "", "/boot/firmware/cmdline.txt": ""}
    assert answer(daemon_check, "pi_command_line()", f"{BARE}; {PI}", files) == "/boot/firmware/cmdline.txt"
    assert answer(daemon_check, "pi_command_line()", BARE, files) is None


@pytest.mark.parametrize(
    ("mode", "local", "confined"),
    [("enforce", "", True), ("complain", "", False), ("enforce", "capability net_bind_service,\n", False)],
)
def test_apparmor_confines_the_port_unless_the_owner_has_allowed_it(daemon_check, mode, local, confined):
    files = {PROFILES: f"wg (enforce)\nwg-quick ({mode})\n", "/etc/apparmor.d/local/wg-quick": local}
    assert answer(daemon_check, "confines_tunnel_port()", files=files) is confined


@pytest.mark.parametrize(
    ("files", "suits"),
    [
        ({}, False),
        ({"/sys/fs/cgroup/cgroup.controllers": "memory\n"}, True),
        ({"/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/10-own.conf": "failCgroupV1: false\n"}, True),
    ],
)
def test_new_kubelets_need_cgroup_v2_or_leave_to_do_without(daemon_check, files, suits):
    assert answer(daemon_check, "suits_new_kubelets()", files=files) is suits
