"""The lab's hosts, by name: adding and removing them, and what can be done to each."""

import json
import os
import re
import secrets
from concurrent.futures import ThreadPoolExecutor

from tests.lab import segments, systems
from tests.lab.container import Container
from tests.lab.guest import Guest
from tests.lab.host import record_of
from tests.lab.segments import Link
from tests.lab.shell import LabError, write
from tests.lab.toolchain import bundle


class Hosts:
    """The part of `Lab` that knows nothing of stacks."""

    def __init__(self, sandbox, network):
        self.sandbox = sandbox
        self.network = network

    def host_names(self):
        return sorted(path.parent.name for path in self.sandbox.folder.glob("hosts/*/host.json"))

    def host(self, name):
        if name not in self.host_names():
            raise LabError(f"no host is named {name!r}; the lab has {', '.join(self.host_names()) or 'none'}")
        return open_host(self.sandbox, name)

    def choose_systems(self, choice):
        """For hosts that are created from now on: one system's name, or a mapping from hosts' names to one."""
        for system in [choice] if isinstance(choice, str) else choice.values():
            systems.named(system)
        write(self.sandbox.folder / "systems.json", json.dumps(choice))

    def system_for(self, name):
        chosen = self.sandbox.folder / "systems.json"
        return systems.of_host(json.loads(chosen.read_text()) if chosen.exists() else systems.of_stack(None), name)

    def add_host(self, name, addresses, user="root", port=22, files=None, system=None):
        """Create and boot a host that the operator's key opens. Returns once SSH answers."""
        system = system or self.system_for(name)
        addresses = [addresses] if isinstance(addresses, str) else list(addresses)
        if not addresses:
            raise LabError(f"{name} has no address")
        links = segments.links_for(addresses)
        for link in links:
            if link.bridge not in segments.BRIDGES:
                self.network.ensure_site(link.bridge)
        host = self._create(name, addresses, links, user, port, False, files, system)
        host.power_on()
        host.wait_for_ssh()
        return host

    def add_hosts(self, wanted):
        """`add_host` for each tuple of arguments, in parallel."""
        with ThreadPoolExecutor(4 * os.cpu_count()) as pool:
            return list(pool.map(lambda arguments: self.add_host(*arguments), wanted))

    def add_cloud_host(self, name, ipv4=None, ipv6=None, files=None, system=systems.DEFAULT):
        """Create a host that is still off, on its own link to the router, which routes it a /32 and a /64.

        It has no keys: cloud-init makes them, from a seed in /var/lib/cloud/seed/nocloud. `files` maps
        paths to text or bytes, to a pair of that and a mode, or to the Path of a file or folder to copy.
        """
        link = Link(None)
        for address, length, gateway in zip((ipv4, ipv6), (32, 64), segments.CLOUD_GATEWAYS, strict=True):
            if address:
                link.addresses.append(f"{address}/{length}")
                link.gateways.append(gateway)
        addresses = [address for address in (ipv4, ipv6) if address]
        return self._create(name, addresses, [link], "root", 22, True, files, system)

    def _create(self, name, addresses, links, user, port, cloud, files, system):
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,62}", name):
            raise LabError(f"{name!r} is not a host name")
        if name in self.host_names():
            raise LabError(f"the lab already has a host named {name}")
        prepare_for_hosts([system])
        for link in links:
            link.port = f"h{secrets.token_hex(4)}"
        return _kind(system).create(self.sandbox, name, addresses, links, user, port, cloud, files or {}, system)

    def remove_host(self, name):
        self.host(name).remove()

    def boot(self, name, wait=True):
        host = self.host(name)
        host.cgroup.thaw()
        host.power_on()
        if wait:
            host.wait_for_ssh()

    def kill(self, name):
        """A power cut: no connection is closed and no service is stopped."""
        self.host(name).kill()

    def freeze(self, name):
        """A hung host. A container's kernel still answers ping and accepts connections; a guest's does not."""
        self._running(name).cgroup.freeze()

    def thaw(self, name):
        self._running(name).cgroup.thaw()

    def wipe(self, name):
        """Boot from a blank disk, with a new host key and machine id."""
        host = self.host(name)
        host.kill()
        host.install()
        self.boot(name)

    def reboot(self, name):
        """A clean reboot from inside. Returns once SSH answers again."""
        self._running(name).reboot()

    def sh(self, name, script, check=True, input=None, timeout=300):
        """Run `bash -e` as root inside a host, whatever its firewall says."""
        return self.host(name).sh(script, check=check, input=input, timeout=timeout)

    def ssh_command(self, name):
        """The operator's command line for logging in with the lab's own key and its own record of host keys."""
        host = self._running(name)
        known = self.sandbox.folder / "ssh" / f"{host.name}.known_hosts"
        write(known, "".join(f"{host.name} {key}\n" for key in host.disk.host_keys()))
        options = {
            "HostKeyAlias": host.name,
            "UserKnownHostsFile": known,
            "StrictHostKeyChecking": "yes",
            "IdentityFile": self.sandbox.folder / "ssh/id_ed25519",
            "IdentitiesOnly": "yes",
            "BatchMode": "yes",
            "ConnectTimeout": 10,
            "Port": host.port,
            "User": host.user,
        }
        return ["ssh", "-F", "/dev/null", *(f"-o{key}={value}" for key, value in options.items()), host.addresses[0]]

    def _running(self, name):
        host = self.host(name)
        if not host.powered():
            raise LabError(f"{name} is off; `scripts/lab boot {name}` starts it")
        return host


def open_host(sandbox, name):
    return _kind(record_of(sandbox, name)["system"])(sandbox, name)


def prepare_for_hosts(names):
    """Fetch what hosts with these systems need. This cannot be done from inside the lab, which has no way out."""
    bundle.bundle()  # The release mirror serves its images.
    for name in names:
        _kind(name).prepare(name)


def _kind(system):
    return Guest if systems.named(system).guest else Container
