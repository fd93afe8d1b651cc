"""A kubeadm control plane behind a BalancerPair. Put your hosts in Pulumi.example.yaml.

The control-plane hosts need kubeadm 1.31 or newer, the kubelet, containerd and curl. Afterwards, install a CNI that
tunnels over the link `k3mesh`, such as flannel with `--iface=k3mesh`. `pulumi destroy` resets every node.

Pulumi.rhel.yaml is for Rocky, Alma or RHEL hosts, whose firewalld k3mesh then opens. Their SELinux stays as it is:
the balancers are set up for it, and the container runtime is yours to set up.

It bootstraps and joins, and no more: later edits of kubeadm's settings do not reach a node that has joined. Run
`kubeadm reset` on a node after a failed attempt, and before you take it out of the stack file.
"""

import json

import pulumi
from pulumi import Output, ResourceOptions

from k3mesh import (
    BalancerPair,
    BalancerPairArgs,
    EndpointSpec,
    HostCommand,
    HostCommandArgs,
    Listener,
    Mesh,
    MeshArgs,
    Network,
)

PODS, SERVICES = "10.244.0.0/16", "10.96.0.0/12"
config = pulumi.Config()
balancers, control_planes = config.require_object("balancers"), config.require_object("controlPlanes")
offline = config.get_object("offline") or []
# Further settings for kubeadm, by kind: {ClusterConfiguration: {imageRepository: ...}}
overrides = config.get_object("overrides") or {}

api = Listener(
    port=6443,
    backends=list(control_planes),
    allow_cidrs=config.require_object("adminCidrs"),
    # An etcd election fails plain /readyz on every node at once.
    https_check="/readyz?exclude=etcd&exclude=etcd-readiness",
    thorough_check="/readyz",
)
mesh = Mesh(
    "mesh",
    MeshArgs(
        hosts=balancers | control_planes,
        balancers=list(balancers),
        endpoint=EndpointSpec(vip=config.require("vip")),
        ports={"api": api},
        network=Network(pod_cidr=PODS, service_cidr=SERVICES),
        inner_links=["cni0", "flannel.1"],
        private_tcp=["2379-2380", 10250, 10256],
        private_udp=[8472],
        offline=offline,
        reconcile=config.get_int("reconcile"),
    ),
)
endpoint = BalancerPair("balancers", BalancerPairArgs(mesh)).endpoint

FILE, DONE = "/etc/kubernetes/kubeadm.yaml", "/etc/kubernetes/joined"
CLAIM = f"""\
    if [ -e /etc/kubernetes/kubelet.conf ] && [ ! -e {FILE} ]; then
        echo "It is a node of another cluster. Use another host." >&2 && exit 1
    fi
    install -D -m 600 /dev/stdin {FILE}"""
INIT = f"""
if [ ! -e {DONE} ]; then
    if curl -ks -m 5 -o /dev/null "https://$1/livez"; then
        echo "A cluster answers at $1 already. Give this host a name that sorts after a live one's." >&2 && exit 1
    fi
{CLAIM}
    kubeadm init --config {FILE} --skip-token-print >&2
    touch {DONE}
fi
cat /etc/kubernetes/admin.conf
"""
# Good for two hours. To get a new one, change `reconcile`.
INVITE = """
kubeadm token create --ttl 2h --print-join-command
kubeadm init phase upload-certs --upload-certs | tail -n 1
"""
JOIN = f"""
if [ ! -e {DONE} ]; then
{CLAIM}
    kubeadm join --config {FILE} >&2
    touch {DONE}
fi
"""
# With no kubeconfig it asks nothing of the cluster, which may be gone already.
RESET = f"if [ -e {FILE} ]; then kubeadm reset --force --kubeconfig /nonexistent; rm -f {FILE} {DONE}; fi"


def merged(ours: object, theirs: object) -> object:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours | {key: merged(ours.get(key), value) for key, value in theirs.items()}
    return theirs


def document(kind: str, group: str = "kubeadm.k8s.io/v1beta4", **settings: object) -> object:
    return merged({"apiVersion": group, "kind": kind, **settings}, overrides.get(kind, {}))


def own_settings(name: str) -> tuple[dict[str, object], dict[str, object]]:
    """A node's own address is its mesh address. Given the balancers' instead, etcd cannot bind and never starts."""
    address = mesh.address(name)
    return {"advertiseAddress": address}, {"name": name, "kubeletExtraArgs": [{"name": "node-ip", "value": address}]}


def kubeadm(name: str, script: pulumi.Input[str], *documents: object) -> HostCommand:
    # One name whether it bootstraps or joins, so that no edit deletes, and so resets, a node that stays.
    stdin = Output.from_input(list(documents)).apply(lambda known: "\n---\n".join(map(json.dumps, known)))
    return HostCommand(f"kubeadm-{name}", HostCommandArgs(mesh, name, script, stdin, on_delete=RESET))


def join(name: str, invitation: Output[str]) -> HostCommand:
    # kubeadm join ENDPOINT --token TOKEN --discovery-token-ca-cert-hash HASH, and then the certificates' key.
    words = invitation.apply(lambda printed: printed.split())
    token = {"apiServerEndpoint": endpoint.host_port("api"), "token": words[4], "caCertHashes": [words[6]]}
    local, registration = own_settings(name)
    settings = document(
        "JoinConfiguration",
        discovery={"bootstrapToken": token},
        controlPlane={"localAPIEndpoint": local, "certificateKey": words[7]},
        nodeRegistration=registration,
    )
    return kubeadm(name, JOIN, settings)


first, *others = sorted(control_planes, key=lambda name: (name in offline, name))
local, registration = own_settings(first)
bootstrapped = previous = kubeadm(
    first,
    Output.concat("set -- '", endpoint.host_port("api"), "'", INIT),
    document("InitConfiguration", localAPIEndpoint=local, nodeRegistration=registration),
    document(
        "ClusterConfiguration",
        controlPlaneEndpoint=endpoint.host_port("api"),
        apiServer={"certSANs": endpoint.sans},
        networking={"podSubnet": PODS, "serviceSubnet": SERVICES},
    ),
    document("KubeletConfiguration", "kubelet.config.k8s.io/v1beta1"),
)
# One at a time: etcd takes one new member at once, and each invitation voids the last one's key.
for name in others:
    invited = HostCommand(f"invite-{name}", HostCommandArgs(mesh, first, INVITE), ResourceOptions(depends_on=previous))
    previous = join(name, invited.stdout)

pulumi.export("endpoint", endpoint.host_port("api"))
pulumi.export("meshAddresses", mesh.addresses)
pulumi.export("kubeconfig", bootstrapped.stdout)
