"""What a pinned stack has at Hetzner. As a program, serves it from the double, with no machine behind it."""

import json
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

from tests.lab.hetzner.cloud import Cloud, NoMachines
from tests.lab.hetzner.httpd import ApiServer
from tests.lab.hetzner.testing import client_of
from tests.lab.segments import HCLOUD_URL
from tests.lab.wait import until

SERVICE = "pinned-hetzner"
# Each kind, in the order of making, with the fields that its order takes from the API's view of it.
KINDS = {
    "ssh_keys": ("public_key",),
    "placement_groups": ("type",),
    "firewalls": ("rules",),
    "servers": (),
    "floating_ips": ("type",),
}


def described(controls):
    """In the API's own terms, so that it outlasts changes to the double: each order, and what Hetzner chose for it."""
    state = controls.state()
    resources = [_described(kind, view) for kind in KINDS for view in state[kind].values()]
    return {"token": controls.token, "resources": resources}


def _described(kind, view):
    order, assigned = {field: view[field] for field in ("name", "labels", *KINDS[kind])}, {"id": view["id"]}
    if kind == "servers":
        order |= {field: view[field]["name"] for field in ("server_type", "image", "location")}
        order["firewalls"] = [{"firewall": firewall["id"]} for firewall in view["public_net"]["firewalls"]]
        order["placement_group"] = view["placement_group"] and view["placement_group"]["id"]
        assigned |= {family: view["public_net"][family]["ip"] for family in ("ipv4", "ipv6")}
    elif kind == "floating_ips":
        order |= {"home_location": view["home_location"]["name"], "server": view["server"]}
        assigned["ip"] = view["ip"]
    return {"kind": kind, "order": order, "assigned": assigned}


def start(lab, file):
    lab.stop(SERVICE)
    lab.log(SERVICE).write_text("")
    lab.spawn(SERVICE, sys.executable, "-m", __name__, file)

    def ready():
        assert (said := lab.log(SERVICE).read_text()) == "ready\n", said
        return True

    until(ready, 60, "the pinned Hetzner project", 0.05)


def ids_held(lab, file):
    """As the API lists them to the operator."""
    login = f"Authorization: Bearer {json.loads(file.read_text())['token']}"
    lists = (json.loads(lab.run("curl", "-fsS", "-H", login, f"{HCLOUD_URL}/{kind}").stdout)[kind] for kind in KINDS)
    return {str(one["id"]) for listed in lists for one in listed}


class _CloudAsItWas(Cloud):
    """Gives each resource the id and addresses that it had."""

    def __init__(self, resources):
        super().__init__(NoMachines())
        self._assigned = {(one["kind"], one["order"]["name"]): one["assigned"] for one in resources}

    def add(self, kind, **fields):
        return super().add(kind, **fields | self._assigned.pop((kind, fields.get("name")), {}))


def serve(project):
    url = urlsplit(HCLOUD_URL)
    server = ApiServer((url.hostname, url.port), NoMachines())
    server.cloud = _CloudAsItWas(project["resources"])
    server.gate.tokens[project["token"]] = server.gate.tokens.pop(server.gate.add_token())
    serving = threading.Thread(target=server.serve_forever, daemon=True)
    serving.start()
    client = client_of(HCLOUD_URL, project["token"])
    for one in project["resources"]:
        answer = client.request("POST", f"/{one['kind']}", json=one["order"])
        for action in filter(None, (answer.get("action"), *answer.get("actions", ()), *answer.get("next_actions", ()))):
            client.actions.get_by_id(action["id"]).wait_until_finished()
    print("ready", flush=True)
    serving.join()


if __name__ == "__main__":
    serve(json.loads(Path(sys.argv[1]).read_text()))
