"""A mesh from the stack's config, with a web server on each host named web-N. It answers with its name."""

import pulumi

from k3mesh import BalancerPair, BalancerPairArgs, HostCommand, HostCommandArgs, Mesh, MeshArgs

SERVE = """
mkdir -p /srv/web && cat > /srv/web/name
systemctl -q is-active web || systemd-run -q -u web python3 -m http.server -d /srv/web 8080
echo run >> /srv/web/runs && wc -l < /srv/web/runs
"""
settings = pulumi.Config().require_object("mesh")
mesh = Mesh("net", MeshArgs(**settings))
if "balancers" in settings:
    BalancerPair("front", BalancerPairArgs(mesh))
servers = {
    name: HostCommand(name, HostCommandArgs(mesh, name, SERVE, name, on_delete="systemctl stop web"))
    for name in settings["hosts"]
    if name.startswith("web-")
}
# More than an environment variable holds.
HostCommand("long", HostCommandArgs(mesh, "web-1", "seq 50000"))
pulumi.export("addresses", mesh.addresses)
pulumi.export("runs", {name: server.stdout for name, server in servers.items()})
