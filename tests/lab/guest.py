"""A host in qemu, with a kernel of its own. Its processor is emulated, so it needs no KVM."""

import shlex
import subprocess

from tests.lab import network
from tests.lab.guest_agent import GuestAgent
from tests.lab.host import VARIABLES, Host
from tests.lab.k3s.paths import HELM
from tests.lab.shell import LabError
from tests.lab.systems import NATIVE, SYSTEMS
from tests.lab.toolchain import debian, drives, machine

# The emulator, its board and processor, and the console. Each processor is the cheapest to emulate.
BOARDS = {
    "amd64": ("qemu-system-x86_64", ["-machine", "q35", "-cpu", "qemu64"], "ttyS0"),
    "arm64": ("qemu-system-aarch64", ["-machine", "virt", "-cpu", "cortex-a53"], "ttyAMA0"),
}
MEMORY = "4G"  # Taken from the machine only as the guest touches it.
DISK = "8G"
KERNEL_ARGUMENTS = [
    *("root=/dev/vda", "rw", "net.ifnames=0", "quiet", "mitigations=off"),
    *("systemd.default_device_timeout_sec=600", "systemd.ssh_auto=no"),
    # Code at a new address is translated again, and each switch between threads empties the emulator's caches.
    *("norandmaps", "init_on_alloc=0", "systemd.setenv=GOMAXPROCS=1"),
]
ENABLE = "/etc/systemd/system/multi-user.target.d/lab.conf"


class Guest(Host):
    boot_seconds = 600

    def __init__(self, sandbox, name):
        super().__init__(sandbox, name)
        self.image = self.disk.folder / "disk.img"
        self.agent = GuestAgent(self.folder / "agent.sock")

    @staticmethod
    def prepare(system):
        machine.require(BOARDS[SYSTEMS[system].architecture][0], "mkfs.ext4")
        _shared_drives(system)

    def install(self):
        super().install()
        self.sandbox.sh(shlex.join(drives.formatting(self.disk.root, self.image, DISK)))

    def own_files(self):
        mounts = [f"/dev/vd{'bcd'[n]} {path} ext4 ro 0 0\n" for n, path in enumerate(_shared_drives(self.system))]
        return {
            "/etc/fstab": "".join(mounts),
            ENABLE: "[Unit]\nWants=systemd-networkd.service\n",
            **{f"/etc/systemd/network/eth{n}.network": _network(link, n) for n, link in enumerate(self.links)},
        }

    def lay_cable(self, link):
        return network.lay_tap(link)

    def unplug(self):
        """Nothing to do: when qemu is killed, no kernel is left to close a connection."""

    def run(self):
        """qemu itself starts a guest again that reboots."""
        try:
            subprocess.run([*self.sandbox.entering("router", self.netns), *self._qemu()])
        finally:
            self.cgroup.destroy()
        return False

    def alive(self):
        return self.powered() and self.agent.answers()

    def sh(self, script, check=True, input=None, timeout=None):
        if not self.powered():
            raise LabError(f"{self.name} is not running")
        label = f"`{script.strip()}` on {self.name}"
        argv = ["/usr/bin/env", "-i", *VARIABLES, "bash", "-ec", script]
        status, stdout, stderr = self.agent.run(argv, input, timeout)
        if check and status:
            raise LabError(f"{label} exited with {status}\n{stdout}{stderr}".strip())
        return subprocess.CompletedProcess(label, status, stdout, stderr)

    def _qemu(self):
        program, board, console = BOARDS[SYSTEMS[self.system].architecture]
        boot = debian.system(self.system) / "root/boot"
        command = [
            *(program, *board, "-accel", "tcg,tb-size=2000", "-smp", "2", "-m", MEMORY),
            *("-nodefaults", "-display", "none", "-serial", "stdio", "-device", "virtio-rng-pci"),
            *("-kernel", next(boot.glob("vmlinuz-*")), "-initrd", next(boot.glob("initrd.img-*"))),
            *("-append", " ".join([*KERNEL_ARGUMENTS, f"console={console}"])),
            *("-chardev", f"socket,id=agent,path={self.agent.path},server=on,wait=off", "-device", "virtio-serial-pci"),
            *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
        ]
        # Unsafe: a guest's fsync does not wait for the machine's disk.
        images = {"root": f"{self.image},cache=unsafe"}
        images |= {f"shared{n}": f"{image},readonly=on" for n, image in enumerate(_shared_drives(self.system).values())}
        for name, image in images.items():
            command += ["-drive", f"id={name},if=none,format=raw,file={image}"]
            command += ["-device", f"virtio-blk-pci,drive={name}"]
        for link in self.links:
            command += ["-netdev", f"tap,id={link.port},ifname={link.port},script=no,downscript=no"]
            command += ["-device", f"virtio-net-pci,netdev={link.port},mac={network.mac_of(link)},romfile="]
        return list(map(str, command))


def _shared_drives(system):
    """Read-only images, by where they are mounted. The lab has Kubernetes only for this machine's processor."""
    shared = {"/srv/repo": drives.repository(system)}
    if SYSTEMS[system].architecture == NATIVE:
        shared |= {"/opt/lab": drives.bundled(system), str(HELM.parent): drives.helm()}
    return shared


def _network(link, index):
    """A file for systemd-networkd. The first link's gateway is the default."""
    has_ipv6 = any(":" in address for address in link.addresses)
    text = f"[Match]\nMACAddress={network.mac_of(link)}\nType=ether\nKind=!*\n"
    text += f"[Network]\nIPv6AcceptRA=no\nLinkLocalAddressing={'ipv6' if has_ipv6 else 'no'}\n"
    text += "".join(f"Address={address}\n" for address in link.addresses)
    return text + "".join(f"[Route]\nGateway={gateway}\nMetric={index + 1}\n" for gateway in link.gateways)
