"""Servers at Hetzner, and agents that another provider makes: here Multipass VMs, through pulumi-command.

Any provider's VM will do, since a `Host` takes outputs. Before `pulumi up`:

    pulumi config set adminCidr 203.0.113.7/32
    pulumi config set sshPublicKey < ~/.ssh/id_ed25519.pub
    pulumi config set --secret hcloud:token
"""

import json

import pulumi
from pulumi_command import local

from k3mesh import Cluster, ClusterSpec, Credentials, Host, Pool

config, hcloud = pulumi.Config(), pulumi.Config("hcloud")


def multipass_vm(name: str) -> Host:
    vm = local.Command(
        name,
        create='multipass launch 24.04 --name "$VM" -m 2G --cloud-init - >&2 && multipass info "$VM" --format json',
        delete='multipass delete --purge "$VM"',
        environment={"VM": name},
        stdin=json.dumps({"ssh_authorized_keys": [config.require("sshPublicKey")]}),
        opts=pulumi.ResourceOptions(ignore_changes=["stdin"]),
    )
    address = vm.stdout.apply(lambda printed: json.loads(printed)["info"][name]["ipv4"][0])
    # A new id tells k3mesh that the machine behind the name is a new one.
    return Host(address=address, generation=vm.id)


spec = ClusterSpec(
    name="mixed",
    version=config.get("version") or "v1.36.4+k3s1",
    admin_cidrs=[config.require("adminCidr")],
    release_mirror=config.get("releaseMirror"),
    pools={
        "lb": Pool(role="balancer", count=1, type="cpx12", location="fsn1"),
        "server": Pool(role="server", count=1, type="cpx22", location="fsn1"),
        "desk": Pool(
            role="agent",
            user="ubuntu",
            site="desk",
            nat=True,
            hosts={name: multipass_vm(name) for name in ("desk-1", "desk-2")},
        ),
    },
)
credentials = Credentials(hcloud_token=hcloud.require_secret("token"), hcloud_endpoint=hcloud.get("endpoint"))
cluster = Cluster("mixed", spec, credentials=credentials)

pulumi.export("nodes", cluster.nodes)
pulumi.export("kubeconfig", cluster.kubeconfig)
