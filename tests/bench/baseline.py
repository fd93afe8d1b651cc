"""HAProxy and keepalived with the settings of k3s's documentation, beside ours on the same two balancers.

One fault then hits both at the same instant. They have an address and ports of their own, and the same backends.
"""

from tests.bench import probing
from tests.bench.rig import BALANCERS
from tests.lab.wait import until

VIP = "192.0.2.200"
SOCKET = "/run/haproxy/admin.sock"
_PORTS = {"server": (16443, 6443), "agent": (18080, 80)}
# The documentation sets no timeouts, so these are those of Debian's own file.
_DEFAULTS = f"""\
global
    stats socket {SOCKET}
defaults
    mode tcp
    timeout connect 5s
    timeout client 50s
    timeout server 50s
"""
_LISTEN = """\
listen {role}s
    bind *:{port}
    balance roundrobin
    option tcp-check
    default-server check inter 10s downinter 5s
"""
_KEEPALIVED = """\
global_defs {{
    enable_script_security
    script_user root
}}
vrrp_script haproxy_runs {{
    script "/usr/bin/pgrep -x haproxy"
    interval 2
}}
vrrp_instance baseline {{
    interface eth0
    state {state}
    priority {priority}
    virtual_router_id 51
    virtual_ipaddress {{
        {vip}/32
    }}
    track_script {{
        haproxy_runs
    }}
}}
"""


def install(site):
    nodes, haproxy = site.outputs()["nodes"], _DEFAULTS
    for role, (port, target) in _PORTS.items():
        haproxy += _LISTEN.format(role=role, port=port)
        own = {name: node["meshAddress"] for name, node in nodes.items() if node["role"] == role}
        haproxy += "".join(f"    server {name} {address}:{target}\n" for name, address in own.items())
    for name, state, priority in zip(BALANCERS, ("MASTER", "BACKUP"), (200, 100), strict=True):
        keepalived = _KEEPALIVED.format(state=state, priority=priority, vip=VIP)
        site.lab.sh(name, "cat > /etc/haproxy/haproxy.cfg", input=haproxy)
        site.lab.sh(name, "cat > /etc/keepalived/keepalived.conf", input=keepalived)
        site.lab.sh(name, "systemctl enable haproxy keepalived && systemctl restart haproxy keepalived")


def remove(site):
    for name in BALANCERS:
        site.lab.sh(name, "systemctl disable --now haproxy keepalived")


def await_holder(site):
    """It preempts, so the first balancer always gets it back."""
    until(lambda: site.holder(VIP, *BALANCERS) == BALANCERS[0], 60, "the baseline's address to return")


def targets():
    return probing.targets(VIP, _PORTS["server"][0], _PORTS["agent"][0], prefix="baseline ", slower=2)
