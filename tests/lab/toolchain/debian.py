"""The Debian systems that lab hosts boot, and the offline repositories that they install from."""

import shutil
from pathlib import Path

from tests.lab.shell import SYSTEM_PATH, call, write
from tests.lab.systems import DEFAULT, RHEL_LIKE, SYSTEMS
from tests.lab.toolchain import foreign, machine, rhel_like
from tests.lab.toolchain.cache import cached

INSTALLED = [
    *("systemd", "systemd-sysv", "dbus", "libpam-systemd", "openssh-server", "sudo", "python3"),
    *("iproute2", "iputils-ping", "procps", "kmod", "curl", "openssl", "ca-certificates", "apt-utils"),
]
# Large libraries that every balancer would otherwise unpack.
LIBRARIES = {"bookworm": ["libsnmp40", "libglib2.0-0"], "trixie": ["libsnmp40t64", "libglib2.0-0t64"]}
OFFERED = [
    *("wireguard-tools", "wireguard-go", "nftables", "haproxy", "keepalived", "ufw", "firewalld", "iptables"),
    *("conntrack", "iperf3", "netcat-openbsd", "socat", "tcpdump", "needrestart"),
]
# A guest can run a lab of its own.
OFFERED_TO_GUESTS = ["wireguard-tools", "wireguard-go", "nftables", "haproxy", "keepalived", "systemd-container"]
# Unpacked beside the root, for what k3s would bring with it.
BUNDLED = ["containerd", "runc", "containernetworking-plugins", "iptables", "conntrack", "busybox-static"]
MASKED = [
    *("apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "fstrim.timer", "e2scrub_all.timer"),
    *("console-getty.service", "e2scrub_reap.service", "systemd-binfmt.service", "systemd-pstore.service"),
]
DPKG_OPTIONS = ["force-unsafe-io", *(f"path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "info", "locale"))]
FILES = {
    "etc/apt/sources.list": "deb [trusted=yes] file:/srv/repo ./\n",
    "etc/machine-id": "",
    "etc/resolv.conf": "",
    # NoCloud reads a folder, so no host ever asks a metadata address.
    "etc/cloud/cloud.cfg.d/99-lab.cfg": (
        "datasource_list: [ NoCloud ]\nnetwork: {config: disabled}\napt: {preserve_sources_list: true}\nlocale: false\n"
    ),
}
# Before the kernel is installed, so that its initramfs has only what finds the disk.
SMALL_INITRAMFS = """
mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
printf 'MODULES=list\\nCOMPRESS=gzip\\nRESUME=none\\n' >"$1/etc/initramfs-tools/conf.d/lab"
printf '%s\\n' virtio_pci virtio_blk ext4 crc32c >"$1/usr/share/initramfs-tools/modules.d/lab"
"""
REMOVED = ["etc/ssh/ssh_host_*", "etc/apt/apt.conf.d/70debconf", "var/lib/dbus/machine-id"]

DOWNLOAD = """
fetch() {
    folder=$1; shift
    mkdir -p $folder/partial
    apt-get -qq install --download-only --no-install-recommends -o Dir::Cache::archives=$folder "$@"
    rm -r $folder/partial $folder/lock
}
# Apart from the rest: in Debian 13, firewalld conflicts with cloud-init.
fetch /out/repo $(echo $OFFERED | sed s/firewalld//)
case $OFFERED in *firewalld*) fetch /out/repo firewalld ;; esac
fetch /out/debs $BUNDLED
for deb in /out/debs/*.deb; do dpkg-deb -x $deb /out/bundled; done
cd /out/repo
# Stored uncompressed: many hosts unpack them at once. A plain name needs no escaping in a URL.
for deb in *.deb; do
    dpkg-deb -R $deb tree && rm $deb && dpkg-deb -Znone -b tree ${deb%%_*}.deb >/dev/null && rm -r tree
done
apt-ftparchive packages . >Packages
apt-ftparchive release . >../Release && mv ../Release .
"""


def system(name=DEFAULT):
    """A folder with `root`, `repo` and `bundled`."""
    wanted = SYSTEMS[name]
    installed = [*INSTALLED, *LIBRARIES[wanted.suite]]
    if wanted.guest:
        installed += ["udev", "initramfs-tools", f"linux-image-cloud-{wanted.architecture}", "qemu-guest-agent"]
        parts = (installed, OFFERED_TO_GUESTS, MASKED, [SMALL_INITRAMFS])
    elif name == RHEL_LIKE:
        installed += ["cloud-init", *rhel_like.INSTALLED]
        parts = (installed, rhel_like.OFFERED, [*MASKED, "systemd-modules-load.service", *rhel_like.MASKED], [])
    else:
        parts = ([*installed, "cloud-init"], OFFERED, [*MASKED, "systemd-modules-load.service"], [])
    recipe = (wanted, parts, BUNDLED, DPKG_OPTIONS, FILES, REMOVED, DOWNLOAD)
    built = cached(name, recipe, lambda folder: _build_system(folder, wanted, *parts), f"building the system {name}")
    return rhel_like.converted(built) if name == RHEL_LIKE else built


def with_daemons(name):
    """A root that has haproxy, keepalived and nft installed, for checking configuration files."""
    base = system(name)
    script = """
        cp -a "$1/root/." "$2"
        mount --bind "$1/repo" "$2/srv/repo"
        mount --rbind /dev "$2/dev"
        printf '#!/bin/sh\\nexit 101\\n' >"$2/usr/sbin/policy-rc.d" && chmod +x "$2/usr/sbin/policy-rc.d"
        chroot "$2" sh -ec 'apt-get -qq update; apt-get -qq install haproxy keepalived nftables wireguard-tools'
    """

    def build(folder):
        environment = {"PATH": SYSTEM_PATH, "DEBIAN_FRONTEND": "noninteractive"}
        call("unshare", "--mount", "--net", "sh", "-ec", script, "sh", base, folder, env=environment)

    return cached("daemons", (base.name, script), build, f"installing haproxy, keepalived and nft into a {name} chroot")


def _build_system(folder, wanted, installed, offered, masked, setup_hooks):
    machine.require("mmdebstrap", "/usr/share/keyrings/debian-archive-keyring.gpg")
    root = folder / "root"
    script = folder / "download.sh"
    write(script, f"OFFERED='{' '.join(offered)}'\nBUNDLED='{' '.join(BUNDLED)}'\n{DOWNLOAD}")
    # Its own mount namespace: an interrupted build leaves no /dev or /proc mounted in the cache.
    call(
        *foreign.able_to_run(wanted.architecture),
        *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt", f"--include={','.join(installed)}"),
        *(f"--architectures={wanted.architecture}", "--skip=check/qemu"),
        *(f"--setup-hook={hook}" for hook in setup_hooks),
        *(f"--dpkgopt={option}" for option in DPKG_OPTIONS),
        f"--customize-hook=upload {script} /download.sh",
        '--customize-hook=chroot "$1" env -u APT_CONFIG -u TMPDIR sh -e /download.sh',
        *(wanted.suite, root),
        label="mmdebstrap, which needs Debian's package archive,",
    )
    for name in ("repo", "bundled"):
        (root / "out" / name).rename(folder / name)
    shutil.rmtree(root / "out")
    for path in [script, root / "download.sh", *(path for pattern in REMOVED for path in root.glob(pattern))]:
        path.unlink()
    for name, content in FILES.items():
        write(root / name, content)
    for unit in masked:
        (root / "etc/systemd/system" / unit).symlink_to(Path("/dev/null"))
    (root / "srv/repo").mkdir()
