"""The mesh and the balancers for a k0s cluster, and the k0sctl file that matches them.

TESTED WITH MOCKS ONLY: neither k0s nor k0sctl has ever run against this.

Put your hosts in Pulumi.example.yaml, each with its `address` and, if need be, `user` and `port`. After `pulumi up`:

    pulumi stack output k0sctl > k0sctl.yaml
    k0sctl apply
"""

import pulumi
import yaml

from k3mesh import BalancerPair, BalancerPairArgs, EndpointSpec, Listener, Mesh, MeshArgs, Network

API, KONNECTIVITY, JOIN, VXLAN = 6443, 8132, 9443, 4789
network = Network(pod_cidr="10.244.0.0/16", service_cidr="10.96.0.0/12")
config = pulumi.Config()
balancers, controllers, workers = map(config.require_object, ("balancers", "controllers", "workers"))

mesh = Mesh(
    "mesh",
    MeshArgs(
        hosts=balancers | controllers | workers,
        balancers=list(balancers),
        # A MAC that moves with the address serves routers that ignore gratuitous ARP.
        endpoint=EndpointSpec(vip=config.require("vip"), virtual_mac=config.get_bool("virtualMac")),
        # Only connections are checked: k0s's API refuses anonymous requests, /readyz included.
        ports={
            "api": Listener(port=API, backends=list(controllers), allow_cidrs=config.require_object("adminCidrs")),
            "konnectivity": Listener(port=KONNECTIVITY, backends=list(controllers)),
            "join": Listener(port=JOIN, backends=list(controllers)),
        },
        network=network,
        inner_links=["cali*", "vxlan.calico"],
        private_tcp=["2379-2380", 8133, "10249-10250", 10256],
        private_udp=[VXLAN],
    ),
)
endpoint = BalancerPair("balancers", BalancerPairArgs(mesh)).endpoint

# k0sctl gives a host's private address to etcd and to the kubelet. The balancers' address is never a host's own.
hosts = [
    {
        "role": role,
        "hostname": name,
        "ssh": ssh,
        "privateInterface": mesh.interface,
        "privateAddress": mesh.address(name),
    }
    for role, group in (("controller", controllers), ("worker", workers))
    for name, ssh in group.items()
]
k0s = {
    "api": {"externalAddress": endpoint.address, "sans": endpoint.sans, "port": API, "k0sApiPort": JOIN},
    "konnectivity": {"agentPort": KONNECTIVITY},
    "network": {
        "podCIDR": network.pod_cidr,
        "serviceCIDR": network.service_cidr,
        # The mesh carries only its own addresses, so pods need a tunnel, whose header takes 50 bytes.
        "provider": "calico",
        "calico": {
            "mode": "vxlan",
            "overlay": "Always",
            "vxlanPort": VXLAN,
            "mtu": network.mtu - 50,
            "ipAutodetectionMethod": f"interface={mesh.interface}",
        },
    },
}
k0sctl = {
    "apiVersion": "k0sctl.k0sproject.io/v1beta1",
    "kind": "Cluster",
    "metadata": {"name": pulumi.get_stack()},
    "spec": {
        "hosts": hosts,
        "k0s": {"config": {"apiVersion": "k0s.k0sproject.io/v1beta1", "kind": "ClusterConfig", "spec": k0s}},
    },
}

pulumi.export("endpoint", endpoint.host_port("api"))
pulumi.export("k0sctl", pulumi.Output.from_input(k0sctl).apply(lambda known: yaml.safe_dump(known, sort_keys=False)))
