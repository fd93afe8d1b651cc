"""A whole cluster at DigitalOcean: three Droplets, and a reserved IP that moves between them.

Any provider will do, since hosts and the endpoint take outputs. Before `pulumi up`:

    ../../.venv/bin/pip install -r requirements.txt
    pulumi config set adminCidr 203.0.113.7/32
    pulumi config set sshPublicKey < ~/.ssh/id_ed25519.pub
    pulumi config set --secret digitalocean:token
    pulumi config set --secret moveToken    # stays on the Droplets, so give it only the scopes for reserved IPs

If `up` finds a new Droplet's sshd not ready yet, run it again.
"""

import pulumi
import pulumi_digitalocean as digitalocean

from k3mesh import Cluster, ClusterSpec, Credentials, EndpointSpec, Host, Pool, Setup

REGION = "fra1"
config = pulumi.Config()

key = digitalocean.SshKey("operator", public_key=config.require("sshPublicKey"))
droplets = {
    name: digitalocean.Droplet(
        name,
        region=REGION,
        size="s-2vcpu-4gb",
        image="debian-13-x64",
        ssh_keys=[key.fingerprint],
        # An edit to either would replace all three at once.
        opts=pulumi.ResourceOptions(ignore_changes=["image", "sshKeys"]),
    )
    for name in ("node-1", "node-2", "node-3")
}
# The elected server assigns it, and Pulumi must not undo a failover.
reserved = digitalocean.ReservedIp("endpoint", region=REGION, opts=pulumi.ResourceOptions(ignore_changes=["dropletId"]))

spec = ClusterSpec(
    name="droplets",
    version="v1.36.4+k3s1",
    admin_cidrs=[config.require("adminCidr")],
    endpoint=EndpointSpec(vip=reserved.ip_address, move_command="/usr/local/bin/take-ip /etc/take-ip.json"),
    setup=Setup(
        files={
            "/usr/local/bin/take-ip": {"source": "take_ip.py", "mode": "0755"},
            "/etc/take-ip.json": {"secret": "take-ip"},
        }
    ),
    pools={
        # A new id tells k3mesh that the machine behind the name is a new one.
        "node": Pool(
            role="server",
            hosts={name: Host(address=vm.ipv4_address, generation=vm.id) for name, vm in droplets.items()},
        )
    },
)
settings = {
    "api": "https://api.digitalocean.com/v2",
    "token": config.require_secret("moveToken"),
    "droplets": {name: vm.id for name, vm in droplets.items()},
}
cluster = Cluster(
    "droplets", spec, credentials=Credentials(setup_secrets={"take-ip": pulumi.Output.json_dumps(settings)})
)

pulumi.export("address", cluster.floating_ip)
pulumi.export("kubeconfig", cluster.kubeconfig)
