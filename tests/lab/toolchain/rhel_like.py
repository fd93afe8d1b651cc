"""Debian 12 turned into a stand-in for Rocky Linux 9: dnf, firewalld, NetworkManager, sshd.service and Python 3.9.

Its packages are Debian's, repacked as RPMs, and it has neither apt nor dpkg. SELinux's tools are those of `selinux.sh`.
"""

import re
import shutil
from pathlib import Path

from tests.lab.shell import SYSTEM_PATH, call, write
from tests.lab.toolchain import conda
from tests.lab.toolchain.cache import cached

# wireguard-go stands in for the kernel's module, which a container may lack.
INSTALLED = ["dnf", "rpm", "createrepo-c", "firewalld", "netbase", "network-manager", "wireguard-go"]
OFFERED = ["wireguard-tools", "nftables", "haproxy", "keepalived", "socat"]
MASKED = ["dnf-makecache.timer", "NetworkManager-wait-online.service"]
KERNEL, NEW_KERNEL = "6.12.0-2.el10", "6.12.0-3.el10"

_SELINUX_TOOLS = Path(__file__).parent.parent / "selinux.sh"
_SCRIPTLETS = {
    "haproxy": "%pre\ngetent passwd haproxy >/dev/null || useradd --system --user-group haproxy",
    # As the real one, it leaves empty folders where k3s will be.
    "k3s-selinux": "%post\nmkdir -p /var/lib/cni /var/lib/kubelet/pods /var/lib/rancher/k3s/data "
    "/var/lib/rancher/k3s/agent/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots",
}
# Packages without files: the name, the version and release, and further tags.
_EMPTY = [
    ("rocky-release", "9.7-1", "Provides: system-release(releasever) = 9, /bin/sh"),
    ("container-selinux", "2.237-1", ""),
    ("k3s-selinux", "1.6-1", "Requires: container-selinux"),
    *(
        (name, version, "Provides: installonlypkg(kernel)")
        for name in ("kernel-core", "kernel-modules-extra")
        for version in (KERNEL, NEW_KERNEL)
    ),
]
_FILES = {
    "usr/lib/os-release": 'NAME="Debian 12, standing in for Rocky Linux"\nID="rocky"\nVERSION_ID="9.7"\n',
    # Debian keeps rpm's database in the user's home.
    "etc/rpm/macros": "%_dbpath /var/lib/rpm\n",
    "etc/yum.repos.d/lab.repo": "".join(
        f"[{name}]\nname={name}\nbaseurl=file:///srv/repo/{name}\ngpgcheck=0\nenabled={enabled}\n"
        for name, enabled in (("base", 1), ("updates", 0))
    ),
    # Debian does not build nm-cloud-setup. These can be enabled, and do nothing.
    "usr/lib/systemd/system/nm-cloud-setup.service": (
        "[Service]\nType=oneshot\nExecStart=/bin/true\n[Install]\nWantedBy=NetworkManager.service\n"
    ),
    "usr/lib/systemd/system/nm-cloud-setup.timer": "[Timer]\nOnBootSec=5min\n[Install]\nWantedBy=timers.target\n",
    # The lab has given the links their addresses, and has no DHCP.
    "etc/NetworkManager/conf.d/lab.conf": "[main]\nno-auto-default=*\ndns=none\nhostname-mode=none\n",
    "etc/cloud/cloud.cfg.d/99-lab.cfg": (
        "datasource_list: [ NoCloud ]\nnetwork: {config: disabled}\nlocale: false\nsystem_info: {ssh_svcname: sshd}\n"
    ),
}
_CONVERT = """
for spec in /build/*.spec; do
    rpmbuild --quiet -bb --define '_topdir /build/top' --define '_binary_payload w0.gzdio' \\
        --define '__os_install_post %{nil}' --define '_build_id_links none' $spec
done
mkdir -p /build/repo/base /build/repo/updates
mv /build/top/RPMS/*/*-1-2.*.rpm /build/repo/updates
mv /build/top/RPMS/*/*.rpm /build/repo/base
for repository in /build/repo/*; do createrepo_c --quiet $repository; done
rpm --install /build/repo/base/rocky-release-*.rpm
systemctl disable --quiet ssh
rm /lib/systemd/system/ssh.socket
sed /^Alias=/d /lib/systemd/system/ssh.service >/lib/systemd/system/sshd.service
rm /lib/systemd/system/ssh.service /usr/bin/apt* /usr/bin/dpkg*
systemctl enable --quiet sshd firewalld NetworkManager
ln -s /opt/python/bin/python3.9 /usr/local/bin/python3
for tool in selinuxenabled getsebool setsebool restorecon; do ln -s /usr/lib/lab-selinux /usr/sbin/$tool; done
"""


def converted(debian):
    """A folder with `root`, `repo` and `bundled`, from one of Debian's. The repository `updates` is disabled."""
    python = conda.oldest_python()

    def build(folder):
        root = folder / "root"
        call("cp", "--archive", debian / "root", root)
        call("cp", "--archive", python, root / "opt/python")
        (folder / "bundled").symlink_to(debian / "bundled")
        for path, text in _FILES.items():
            write(root / path, text)
        write(root / "usr/lib/lab-selinux", _SELINUX_TOOLS.read_text(), 0o755)
        _write_specs(debian / "repo", root / "build")
        script = 'mount --rbind /dev "$1/dev"; mount -t proc proc "$1/proc"; chroot "$1" sh -ec "$2"'
        environment = {"PATH": SYSTEM_PATH, "HOME": "/root"}
        call("unshare", "--mount", "--net", "sh", "-ec", script, "sh", root, _CONVERT, env=environment)
        (root / "build/repo").rename(folder / "repo")
        shutil.rmtree(root / "build")

    recipe = (debian.name, python.parent.name, Path(__file__).read_text(), _SELINUX_TOOLS.read_text())
    return cached("rhel-like-rpms", recipe, build, "repacking Debian's packages as RPMs")


def _write_specs(debs, build):
    names = {deb.stem for deb in debs.glob("*.deb")}
    for name, version, tags in _EMPTY:
        write(build / f"{name}-{version}.spec", _spec(name, version, tags))
    for name in names:
        tree, deb = build / name, debs / f"{name}.deb"
        call("dpkg-deb", "--extract", deb, tree)
        needs = names.intersection(re.findall(r"[\w.+-]+", call("dpkg-deb", "--field", deb, "Depends").stdout))
        files = [f'"/{path.relative_to(tree)}"' for path in tree.rglob("*") if path.is_symlink() or path.is_file()]
        tags = "".join(f"Requires: {need}\n" for need in sorted(needs))
        for version in ("1-1", "1-2") if name == "haproxy" else ("1-1",):
            write(build / f"{name}-{version}.spec", _spec(name, version, tags, files))


def _spec(name, version, tags, files=()):
    version, release = version.split("-")
    install = f"%install\ncp -a /build/{name}/. %{{buildroot}}" if files else ""
    lines = [f"Name: {name}", f"Version: {version}", f"Release: {release}", "Summary: lab", "License: various"]
    lines += ["AutoReqProv: no", tags, "%description", install, _SCRIPTLETS.get(name, ""), "%files", *files]
    return "\n".join(lines) + "\n"
