"""What a test can see of the double and do to it, behind the API's back."""

import math

from . import servers
from .catalogue import days_ago
from .cloud import OWNED_KINDS
from .gate import FAULTS, Fault, matches
from .views import show


class Controls:
    """`path` is a regular expression, searched for in a request's path; a filter left out matches everything."""

    def __init__(self, server):
        self._cloud, self._gate = server.cloud, server.gate
        self.url = server.url
        self.token = self.add_token()

    def requests(self, method=None, path=None, source=None, since=0):
        """Each request's time (as `time.time`), source, method, path, query, status, fault and remaining budget."""
        with self._cloud.lock:
            log = self._gate.log
            return [dict(entry) for entry in log if entry["time"] >= since and matches(entry, method, path, source)]

    def count(self, method=None, path=None, source=None, since=0):
        return len(self.requests(method, path, source, since))

    def state(self):
        """Every resource as the API shows it, by kind and name. Servers also have `user_data` and `public_keys`."""
        cloud = self._cloud
        with cloud.lock:
            state = {kind: {one["name"]: show(cloud, kind, one) for one in cloud.all(kind)} for kind in OWNED_KINDS}
            for server in cloud.all("servers"):
                state["servers"][server["name"]].update(
                    user_data=server["user_data"], public_keys=server["public_keys"]
                )
            return {**state, "actions": [show(cloud, "actions", action) for action in cloud.all("actions")]}

    def holder(self, address):
        """The name of the server to which the floating IP with this address or name is assigned, or None."""
        with self._cloud.lock:
            (ip,) = [
                ip
                for ip in self._cloud.all("floating_ips")
                if address in (ip["name"], ip["ip"], ip["ip"].split("/")[0])
            ]
            return ip["server"] and self._cloud.get("servers", ip["server"])["name"]

    def inject(self, fault, method=None, path=None, times=1, source=None, seconds=60):
        """Fail the next `times` matching requests, or all of them if it is None. Faults take turns in the order given.

        `fault` is "locked", 409, 429, 500, 502, 503 or 504; or "hang", which closes the connection after `seconds`;
        or "action_fails", which answers as usual with an action that ends in an error. None changes anything.
        """
        if fault not in FAULTS:
            raise ValueError(f"{fault!r} is not one of {FAULTS}")
        pattern = {"method": method, "path": path, "source": source}
        with self._cloud.lock:
            self._gate.faults.append(Fault(fault, pattern, math.inf if times is None else times, seconds))

    def pending_faults(self):
        """How many injected failures have yet to happen."""
        with self._cloud.lock:
            return sum(fault.times for fault in self._gate.faults)

    def clear_faults(self):
        with self._cloud.lock:
            self._gate.faults.clear()

    def set_assignment_delay(self, seconds):
        """An assignment takes this long. Meanwhile the IP is locked, and shown at and routed to its old server."""
        self._cloud.assignment_seconds = seconds

    def set_action_delay(self, seconds):
        """The least time that any other action takes."""
        self._cloud.action_seconds = seconds

    def set_budget(self, remaining):
        """Set how many requests are left before the rate limit applies."""
        with self._cloud.lock:
            self._gate.set_budget(remaining)

    def sell_out(self, server_type, location, after=0):
        """Refuse this type in this location once `after` more servers have been created."""
        with self._cloud.lock:
            self._cloud.stock.limit(server_type, location, after)

    def restock(self, server_type, location):
        self.sell_out(server_type, location, after=math.inf)

    def retire(self, server_type, location, in_days=-1):
        """Deprecate a type. It can be ordered until that day, and its servers run on."""
        with self._cloud.lock:
            self._cloud.stock.retired[server_type, location] = days_ago(-in_days)

    def deprecate_image(self, name, days):
        """As of that many days ago. It can be ordered for three months more."""
        with self._cloud.lock:
            for image in self._cloud.all("images"):
                if image["name"] == name:
                    image["deprecation"] = {"announced": days_ago(days), "unavailable_after": days_ago(days - 92)}

    def limit_servers(self, most):
        """The account's limit."""
        self._cloud.most_servers = most

    def delete_server(self, name):
        """Delete a server at once, protected or not, as someone might in Hetzner's console."""
        cloud = self._cloud
        with cloud.lock:
            server = {server["name"]: server for server in cloud.all("servers")}[name]
        cloud.machines.delete(server)
        with cloud.lock:
            servers.forget(cloud, server)
        cloud.update_network()

    def add_token(self, read_only=False):
        with self._cloud.lock:
            return self._gate.add_token(read_only)

    def revoke_token(self, token):
        with self._cloud.lock:
            del self._gate.tokens[token]
