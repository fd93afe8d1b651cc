"""The steps, which are the same wherever the machines are."""

import http.client
import json
import platform
import time
from contextlib import closing, suppress

from tests.acceptance.project import APP_HOST, CHECKOUT, Failed
from tests.acceptance.ssh_hosts import as_root

SECONDS = 300
BOOT_SECONDS = 900
FACTS = """
. /etc/os-release
printf '%s\\n' "$PRETTY_NAME" "$(uname -rm)" "$(stat -fc %T /sys/fs/cgroup)"
awk '/MemTotal/ { printf "%.1f GB\\n", $2 / 1048576 }' /proc/meminfo
[ -z "$(/sbin/ip link show type wireguard)" ] || echo kernel WireGuard
for version in '/usr/local/bin/k3s --version' '/usr/sbin/haproxy -v' '/usr/sbin/keepalived -v'; do
    [ ! -x "${version% *}" ] || $version 2>&1 | head -1 | cut -d' ' -f1-3
done
"""
JOURNAL = "journalctl --boot --no-pager --no-hostname --lines=40 --unit='k3s*' --unit='k3mesh*' --unit='wg-quick*'"


class Trial:
    def __init__(self, project, place, report):
        self.project = project
        self.place = place
        self.report = report
        self.nodes = {}
        self.address = None

    def run(self, image):
        self.describe_operator()
        if not self.report.step("The hosts are fit", lambda: self.prepare(image)):
            self.project.remove()
            return
        print(f"Until it is destroyed, the stack is in {self.project.folder}, with an empty passphrase.", flush=True)
        steps = {
            "pulumi up builds the cluster and an app": self.build,
            "The API and the app answer at the floating address": self.wait_until_served,
            "doctor finds nothing": self.wait_until_healthy,
            "A second up has nothing to do": lambda: self.project.pulumi("preview", "--expect-no-changes"),
            f"{self.place.loss}, and the other takes over": self.fail_over,
        }
        try:
            if all(self.report.step(title, action) for title, action in steps.items()):
                self.report.step("A refresh changes nothing", self.refresh)
            self.describe_hosts()
        finally:
            if self.report.step("pulumi destroy removes it all", self.destroy):
                self.project.remove()
            else:
                print(f"The stack is kept in {self.project.folder}, with an empty passphrase.")

    def prepare(self, image):
        self.place.write_project()
        self.project.create_stack(image)
        self.nodes = json.loads(self.project.k3mesh("plan", "--json"))["nodes"]
        self.project.k3mesh("check")

    def build(self):
        self.project.pulumi("up", "--yes", "--skip-preview", show=True)
        self.address = self.project.outputs()["floatingIp"]

    def wait_until_served(self):
        wait_for(lambda: self.project.run("kubectl", "--request-timeout=2s", "get", "--raw", "/readyz"), "the API")
        wait_for(self.visit, "the app")

    def visit(self):
        with closing(http.client.HTTPConnection(self.address, 80, timeout=2)) as connection:
            connection.request("GET", "/", headers={"Host": APP_HOST})
            answer = connection.getresponse()
            if (body := answer.read()) != b"hello\n":
                raise Failed(f"it answered {answer.status}: {body[:200]!r}")

    def wait_until_healthy(self, seconds=SECONDS):
        wait_for(lambda: self.project.k3mesh("doctor", "--timeout=10"), "doctor to find nothing", seconds)

    def fail_over(self):
        balancers = [name for name, node in self.nodes.items() if node["role"] == "balancer"]
        if len(balancers) < 2:
            self.report.fact("Failover", "not tried, with one balancer")
            return self.report.LEFT_OUT
        (holder,) = json.loads(self.project.k3mesh("doctor", "--timeout=10", "--json"))["address"]["holders"]
        others = [name for name in balancers if name != holder]
        self.place.take_away(holder)
        wait_for(lambda: self.check_held_by_one_of(others), "another balancer to take the address")
        self.wait_until_served()
        self.place.bring_back(holder)
        return self.wait_until_healthy(BOOT_SECONDS)

    def check_held_by_one_of(self, balancers):
        if not any(
            f" {self.address}/" in self.project.k3mesh("ssh", name, "/sbin/ip -o address") for name in balancers
        ):
            raise Failed("none has it")

    def refresh(self):
        self.project.pulumi("preview", "--refresh", "--expect-no-changes")

    def destroy(self):
        self.project.pulumi("destroy", "--yes", "--skip-preview", "--refresh", show=True)
        self.place.check_destroyed()

    def describe_operator(self):
        self.report.fact("Machines", self.place.description)
        with suppress(Failed, OSError):
            self.report.fact("k3mesh", self.project.run("git", "-C", str(CHECKOUT), "describe", "--always", "--dirty"))
        versions = f"Python {platform.python_version()}, Pulumi {self.project.pulumi('version')}"
        self.report.fact("Operator", f"{platform.system()} {platform.machine()}, {versions}")

    def describe_hosts(self):
        for name, node in self.nodes.items():
            try:
                self.report.fact(f"{name} ({node['role']})", self.project.k3mesh("ssh", name, FACTS))
                if not self.report.passed:
                    self.report.attach(f"The journal of {name}", self.project.k3mesh("ssh", name, as_root(JOURNAL)))
            except Failed as error:
                self.report.attach(f"{name} was not examined", str(error))


def wait_for(attempt, what, seconds=SECONDS):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except (Failed, OSError, http.client.HTTPException) as error:
            if time.monotonic() > deadline:
                raise Failed(f"waited {seconds} s for {what}: {error}") from None
        time.sleep(0.2)
