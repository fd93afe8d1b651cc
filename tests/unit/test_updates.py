"""Whether a host needs a reboot, from a made-up /proc."""

import time

import pytest

from k3mesh.node.host import updates
from k3mesh.node.system import write

HAPROXY = "0::/system.slice/k3mesh-haproxy.service\n"
LIBRARY = "7f00-7f01 r-xp 00000000 08:01 12     /usr/lib/x86_64-linux-gnu/libssl.so.3"


@pytest.mark.parametrize(
    ("files", "booted_ago", "reason"),
    [
        ({"run/reboot-required": ""}, 60, "a package asks for it"),
        ({"boot/vmlinuz-6.1": ""}, 60, "vmlinuz-6.1 is new"),
        ({"boot/vmlinuz-6.1": ""}, -60, None),
        ({"proc/7/cgroup": HAPROXY, "proc/7/maps": f"{LIBRARY}\n"}, 60, None),
        ({"proc/7/cgroup": HAPROXY, "proc/7/maps": "7f00-7f01 rw-s 0 0:1 1 /dev/zero (deleted)\n"}, 60, None),
        ({"proc/7/cgroup": "0::/kubepods/pod1/c\n", "proc/7/maps": f"{LIBRARY} (deleted)\n"}, 60, None),
        (
            {"proc/7/cgroup": HAPROXY, "proc/7/maps": f"{LIBRARY} (deleted)\n"},
            60,
            "k3mesh-haproxy.service runs an old /usr/lib/x86_64-linux-gnu/libssl.so.3",
        ),
    ],
)
def test_why_a_host_needs_a_reboot(tmp_path, monkeypatch, files, booted_ago, reason):
    monkeypatch.setattr(updates, "_ROOT", tmp_path)
    for path, text in (files | {"proc/stat": f"cpu 1 2\nbtime {time.time() - booted_ago:.0f}\nprocesses 9\n"}).items():
        write(tmp_path / path, text)
    assert updates.reboot_reason() == reason
