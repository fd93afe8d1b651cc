"""A download through our balancer and mesh, and through a HAProxy and a WireGuard that were set up by hand."""

from statistics import median

from tests.bench.rig import VIP
from tests.lab.shell import CHECKOUT
from tests.lab.wait import until
from tests.scenarios.example import Example
from tests.scenarios.web import OPERATOR

OURS = {"lb-1": "192.0.2.11", "web-1": "192.0.2.21"}
BY_HAND = {"plain-lb": "192.0.2.12", "plain-web": "192.0.2.22"}
TUNNEL_ENDS = {"plain-lb": "10.9.0.1", "plain-web": "10.9.0.2"}
SECONDS = 5
SERVE = "mkdir /srv/web && truncate -s 100G /srv/web/zeros && systemd-run python3 -m http.server -d /srv/web 8080"
TUNNEL = """\
[Interface]
PrivateKey = {key}
Address = {own}/24
ListenPort = 51820
[Peer]
PublicKey = {peer_key}
AllowedIPs = {peer}/32
Endpoint = {endpoint}:51820
"""
HAPROXY = f"""\
listen web
    mode tcp
    timeout connect 5s
    timeout client 50s
    timeout server 50s
    bind *:80
    server web {TUNNEL_ENDS["plain-web"]}:8080 check
"""


def measure(site, figures, options):
    site.lab.add_hosts(list((OURS | BY_HAND).items()))
    port = {"port": 80, "backends": ["web-1"], "targetPort": 8080, "httpCheck": "/", "allowCidrs": [OPERATOR]}
    program = Example(site, CHECKOUT / "tests/bench/programs/mesh")
    program.set(settings={"hosts": OURS, "balancers": ["lb-1"], "endpoint": {"vip": VIP}, "ports": {"web": port}})
    program.up()
    _set_up_by_hand(site)
    for host in ("web-1", "plain-web"):
        site.lab.sh(host, SERVE)
    addresses = (VIP, BY_HAND["plain-lb"])
    until(lambda: all(site.lab.run("curl", "-sf", "-m", "3", address) for address in addresses), 60, "both to serve")
    for _ in range(options.runs):
        speeds = figures.record("Throughput", "Mbit/s", *(_speed(site, at) for at in addresses), more_is_better=True)
    shortfall = 100 * (1 - median(speeds.runs) / median(speeds.baseline))
    figures.record("Throughput: the median's shortfall", "%", shortfall, most=10)


def _set_up_by_hand(site):
    keys = {}
    for host in BY_HAND:
        site.lab.sh(host, "apt-get update && apt-get install -y wireguard-tools wireguard-go haproxy")
        keys[host] = site.out(host, "wg genkey | tee /run/key; wg pubkey < /run/key").split()
    for host, peer in (tuple(BY_HAND), tuple(reversed(BY_HAND))):
        ends = {"own": TUNNEL_ENDS[host], "peer": TUNNEL_ENDS[peer], "endpoint": BY_HAND[peer]}
        config = TUNNEL.format(key=keys[host][0], peer_key=keys[peer][1], **ends)
        site.lab.sh(host, "cat > /etc/wireguard/wg0.conf && systemctl start wg-quick@wg0", input=config)
    site.lab.sh("plain-lb", "cat > /etc/haproxy/haproxy.cfg && systemctl restart haproxy", input=HAPROXY)


def _speed(site, address):
    flags = ("-s", "-o", "/dev/null", "-m", str(SECONDS), "-w", "%{speed_download}")
    return 8 * float(site.lab.run("curl", *flags, f"http://{address}/zeros", check=False).stdout) / 1e6
