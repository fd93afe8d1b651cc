"""The tunnel, and the daemon that keeps it alive."""

from collections.abc import Mapping

from k3mesh.plan.mesh import INTERFACE, Member, MeshPlan
from k3mesh.plan.network.endpoint import host_port
from k3mesh.plan.network.paths import Paths
from k3mesh.render.service import HEADER, TUNNEL_UNIT, File, Service, daemon_command, program_files, unit_file

# The host puts its own key here; it never leaves the host.
PRIVATE_KEY = "@PRIVATE_KEY@"
KEEPALIVE_SECONDS = 15


def tunnel(
    name: str, mesh: MeshPlan, members: Mapping[str, Member], paths: Paths, public_keys: Mapping[str, str]
) -> Service:
    """`members` also holds the departing ones, which stay peers until they are retired."""
    carried: dict[str, list[str]] = {}
    for peer, hop in paths.routes(name).items():
        if hop:
            carried.setdefault(hop, []).append(f"{members[peer].mesh_address}/32")
    lines = [
        "[Interface]",
        f"PrivateKey = {PRIVATE_KEY}",
        f"Address = {members[name].mesh_address}/{mesh.cidr.partition('/')[2]}",
        f"ListenPort = {mesh.port}",
        f"MTU = {mesh.mtu}",
        "Table = off",
    ]
    for peer, addresses in sorted(carried.items()):
        lines += ["", f"# {peer}", "[Peer]", f"PublicKey = {public_keys[peer]}", f"AllowedIPs = {', '.join(addresses)}"]
        if address := paths.dial(name, peer):
            lines.append(f"Endpoint = {host_port(address, mesh.port)}")
        if address and not paths.dial(peer, name):
            lines.append(f"PersistentKeepalive = {KEEPALIVE_SECONDS}")
    # Only ever reloaded: flannel's device dies with the interface.
    config = File(
        path=f"/etc/wireguard/{INTERFACE}.conf", content=HEADER + "\n".join(lines) + "\n", mode=0o600, effect="reload"
    )
    return Service(unit=TUNNEL_UNIT, files=(config,), always_reload=True)


def tunnel_watch(sources: Mapping[str, str]) -> Service:
    unit = "k3mesh-tunnel-watch.service"
    text = f"""\
[Unit]
Description=k3mesh: revive the tunnel and its handshakes
After={TUNNEL_UNIT}
PartOf={TUNNEL_UNIT}
StartLimitIntervalSec=0

[Service]
# For relaying. Not in wg-quick's PostUp, which Ubuntu's AppArmor profile forbids to write there.
ExecStartPre=-/bin/sh -c 'echo 1 > /proc/sys/net/ipv4/conf/{INTERFACE}/forwarding'
{daemon_command("tunnel_watch")} {INTERFACE}
Restart=always
RestartSec=1

[Install]
WantedBy={TUNNEL_UNIT}
"""
    return Service(unit=unit, files=(unit_file(unit, text), *program_files(sources, "tunnel_watch", "firewall_watch")))
