"""Servers as lab hosts."""

import json
import threading
from contextlib import suppress

from tests.lab.shell import LabError
from tests.lab.systems import DEFAULT, RHEL_LIKE
from tests.lab.wait import until

from . import router

SEED = "/var/lib/cloud/seed/nocloud"
SHUTDOWN_SECONDS = 30
SYSTEM_OF_IMAGE = {"debian-13": "debian-13", "rocky-9": RHEL_LIKE}
# As on Hetzner's images, root is the only account and gets the SSH keys.
IMAGE_CONFIG = {"disable_root": False, "users": ["default"], "system_info": {"default_user": {"name": "root"}}}


def seed(server):
    meta_data = {
        "instance-id": str(server["id"]),
        "local-hostname": server["host"],
        "public-keys": server["public_keys"],
    }
    return {
        f"{SEED}/meta-data": json.dumps(meta_data),
        f"{SEED}/user-data": (server["user_data"], 0o600),
        "/etc/cloud/cloud.cfg.d/90-hetzner.cfg": json.dumps(IMAGE_CONFIG),
    }


class LabMachines:
    def __init__(self, lab):
        self._lab = lab
        self._lock = threading.RLock()
        self._hosts = {}  # By server id, from the first power-on.
        self._links = []
        self._ruleset, self._routes = None, {}
        lab.router_sh(router.BLACK_HOLES)

    def power_on(self, server):
        """Returns long before sshd is ready."""
        if server["id"] not in self._hosts:
            ipv6 = server["ipv6"] and router.first_address(server["ipv6"])
            system = SYSTEM_OF_IMAGE.get(server["image"]["name"], DEFAULT)
            host = self._lab.add_cloud_host(server["host"], server["ipv4"], ipv6, seed(server), system)
            with self._lock:
                self._hosts[server["id"]] = host
                self.route(self._links)  # Its firewall is up before it is.
        self._hosts[server["id"]].power_on()

    def power_off(self, server):
        if host := self._hosts.get(server["id"]):
            host.kill()

    def shut_down(self, server):
        if host := self._hosts.get(server["id"]):
            with suppress(LabError):  # It may be off already, or hung.
                host.sh("systemctl poweroff", check=False, timeout=SHUTDOWN_SECONDS)
                until(lambda: not host.powered(), SHUTDOWN_SECONDS, f"{host.name} to shut down")
            host.kill()

    def delete(self, server):
        if host := self._hosts.get(server["id"]):
            host.kill()
            with self._lock:
                del self._hosts[server["id"]]
                self.route(self._links)
            host.remove()

    def route(self, links):
        with self._lock:
            self._links = links
            cabled = [
                link | {"port": host.links[0].port} for link in links if (host := self._hosts.get(link["server"]["id"]))
            ]
            ruleset, routes = router.ruleset(cabled), router.floating_routes(cabled)
            if ruleset != self._ruleset:
                self._lab.router_sh("nft -f -", input=ruleset)
                self._ruleset = ruleset
            commands = [f"ip route replace {ip} {hop}" for ip, hop in routes.items() if hop != self._routes.get(ip)]
            commands += [f"ip route delete {ip}" for ip in self._routes.keys() - routes.keys()]
            if commands:
                self._lab.router_sh("\n".join(commands))
                self._routes = routes
