"""A built cluster with an app behind its ingress, and what the benchmarks ask of its hosts."""

import csv

from tests.bench.prober import HOST
from tests.lab.shell import say
from tests.lab.wait import until
from tests.scenarios import web
from tests.scenarios.deployment import pod

BALANCERS = ("lb-1", "lb-2")
SERVERS = ("server-1", "server-2", "server-3")
VIP = "192.0.2.100"
ASK_HAPROXY = """python3 -c '
import socket, sys
stats = socket.socket(socket.AF_UNIX)
stats.settimeout(20)
stats.connect(sys.argv[1])
stats.sendall(sys.stdin.buffer.read())
print(stats.makefile().read())' """
OUR_SOCKET = "/run/k3mesh/haproxy.sock"


def build(site, stack="lab", app_node="agent-2"):
    if site.lab.stack_name != stack:
        say(f"building the stack {stack}")
        site.lab.use_stack(stack)
    site.up()
    site.apply(pod("bench", nodeName=app_node), web.service("bench", {"port": 8080}), web.ingress("bench", HOST))
    until(lambda: web.fetch(site, f"http://{site.outputs()['floatingIp']}/etc/hostname", HOST), 120, "the app")


def ask_haproxy(site, balancer, command, socket=OUR_SOCKET):
    return site.lab.sh(balancer, ASK_HAPROXY + socket, input=f"{command}\n").stdout


def backend_rows(site, balancer, socket=OUR_SOCKET):
    return list(csv.DictReader(ask_haproxy(site, balancer, "show stat -1 4 -1", socket).splitlines()))


def await_backends(site, sockets=(OUR_SOCKET,), balancers=BALANCERS):
    """Until every server passes every check of each HAProxy."""

    def all_up():
        rows = (row for name in balancers for socket in sockets for row in backend_rows(site, name, socket))
        lagging = [(row["# pxname"], row["svname"]) for row in rows if row["status"] not in ("UP", "no check")]
        assert not lagging, lagging
        return True

    until(all_up, 180, "every backend to be up", 1)


def leads_etcd(site, server):
    return "\netcd_server_is_leader 1" in site.out(server, "curl -sf -m 2 127.0.0.1:2381/metrics")


def leader(site, servers=SERVERS, interval=0.2):
    return until(lambda: next((name for name in servers if leads_etcd(site, name)), None), 90, "a leader", interval)


def follower(site):
    leading = leader(site)
    return next(name for name in reversed(SERVERS) if name != leading)


def keepalived_state(site, balancer):
    return site.out(balancer, "journalctl -b -u k3mesh-keepalived -o cat | grep Entering | tail -1")


def make_holder(site, name, other):
    """With the other standing by."""
    until(lambda: any(state in keepalived_state(site, name) for state in ("BACKUP", "MASTER")), 60, f"{name} to be fit")
    if "MASTER" not in keepalived_state(site, name):
        site.lab.sh(other, "systemctl restart k3mesh-keepalived")
    until(lambda: "MASTER" in keepalived_state(site, name), 60, f"{name} to hold the address")
    site.wait_until_standing_by(other)
