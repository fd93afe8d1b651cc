"""The whole cluster, as the `cluster` key of a stack file holds it."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from k3mesh.spec.access import Oidc, PublicKeys
from k3mesh.spec.base import OrOutput, Settings
from k3mesh.spec.cilium import CiliumSpec
from k3mesh.spec.ingress import ForwardSpec, IngressSpec, bare_controller, bare_port
from k3mesh.spec.kubernetes_values import EXAMPLE_VERSION, K3sVersion
from k3mesh.spec.network_values import (
    Cidr,
    Ipv4Range,
    certificate_name,
    endpoint_name,
    reachable_name,
    virtual_ip,
    web_address,
)
from k3mesh.spec.pools import MOST_NODES, Pool
from k3mesh.spec.rancher import RancherSetting
from k3mesh.spec.registries import Registries
from k3mesh.spec.schedule import cron_schedule
from k3mesh.spec.setup import Setup
from k3mesh.spec.values import (
    DNS_LABEL,
    Boolean,
    Counter,
    Name,
    Port,
    RawFlags,
    Text,
    choice,
    distinct_names,
    matching,
    number_or_percentage,
    whole_number,
    words,
)

GITHUB_RELEASES = "https://github.com/k3s-io/k3s/releases/download"
_OTHER_CNIS = dict.fromkeys(("calico", "canal", "own", "false"), "none")

InterfaceName = Annotated[str, matching(r"[A-Za-z0-9_.-]{1,15}", "Name one, like eth0.", lower=False)]


class EndpointSpec(Settings):
    """The one address that nodes and people use for the API.

    Example: `EndpointSpec(vip="192.0.2.100/24", dns_names=["k8s.example.com"])`
    """

    vip: Annotated[str, virtual_ip, OrOutput] | None = Field(
        None, description="On existing hosts: a free address for the balancers, or else the servers, to share."
    )
    move_command: Text | None = Field(
        None, description="With a provider's floating address as `vip`: a shell command that routes it to its host."
    )
    address: Annotated[str, reachable_name, OrOutput] | None = Field(
        None, description="Instead of `vip`: the address or name of a load balancer that someone else runs."
    )
    balancer_cidrs: Annotated[tuple[Cidr, ...], words] = Field(
        (), description="With `address`: where that balancer connects from, besides `address` and `adminCidrs`."
    )
    dns_names: Annotated[tuple[Annotated[str, endpoint_name], ...], words] = Field(
        (), description="Names to add to the certificate. You create the DNS records."
    )
    extra_sans: Annotated[tuple[Annotated[str, certificate_name], ...], words] = Field(
        (), description="Further addresses or names for the certificate, such as a VPN's or a router's."
    )
    port: Port = Field(6443, description="The API's port at the endpoint.")
    virtual_mac: Boolean = Field(
        False, description="Move a MAC address with the VIP, for routers that ignore gratuitous ARP."
    )
    interface: InterfaceName | None = Field(
        None, description="The balancers' link for the VIP. Needed only if no link's subnet holds it."
    )
    router_id: Annotated[int, whole_number(1, 255)] | None = Field(
        None, description="VRRP router id, unique on the segment. Follows from the VIP if left out."
    )
    ipv6: Boolean = Field(False, description="On Hetzner: also create a floating IPv6 address.")


class Network(Settings):
    """The cluster's own ranges. They must not overlap each other or any host's networks.

    Example: `Network(mesh_cidr="10.60.0.0/16", mtu=1380)`
    """

    mesh_cidr: Ipv4Range = Field("10.44.0.0/16", description="Addresses inside the WireGuard mesh. Fixed at bootstrap.")
    pod_cidr: Ipv4Range = Field("10.42.0.0/16", description="Pod addresses; a node takes a /24. Fixed at bootstrap.")
    service_cidr: Ipv4Range = Field("10.43.0.0/16", description="Service addresses. Fixed at bootstrap.")
    mtu: Annotated[int, whole_number(1000, 8920)] = Field(1420, description="MTU of the mesh. Pods get 50 less.")
    port: Port = Field(51820, description="WireGuard's UDP port on every host.")


class HetznerSpec(Settings):
    """Settings for everything that k3mesh creates at Hetzner.

    Example: `HetznerSpec(delete_protection=True)`
    """

    delete_protection: Boolean = Field(False, description="Protect the VMs and floating IPs, in Pulumi and at Hetzner.")
    max_placement_groups: Annotated[int, whole_number(0, 50)] = Field(
        50, description="This cluster's share of the project's 50. Servers and balancers always get theirs."
    )


class S3Target(Settings):
    """Where k3s uploads snapshots. The keys are the secrets `s3AccessKey` and `s3SecretKey`.

    Example: `S3Target(bucket="my-backups", endpoint="s3.example.com")`
    """

    bucket: Annotated[Text, OrOutput] = Field(description="The bucket's name.", examples=["my-backups"])
    endpoint: Text | None = Field(None, description="Host of an S3-compatible store. AWS if left out.")
    region: Text | None = Field(None, description="The bucket's region.")
    folder: Text | None = Field(None, description="A prefix inside the bucket.")


class Backups(Settings):
    """Scheduled etcd snapshots, taken on every server.

    Example: `Backups(schedule="0 */6 * * *", retention=20)`
    """

    schedule: Annotated[str, BeforeValidator(cron_schedule)] = Field(
        "0 */12 * * *", description="When to take one, in cron form."
    )
    retention: Annotated[int, whole_number(1, 10000)] = Field(
        5, description="How many scheduled snapshots to keep of each server, on its disk and in the bucket."
    )
    s3: S3Target | None = Field(None, alias="s3", description="Also upload them.")


class ClusterSpec(Settings):
    """Everything about a cluster that is not secret. Keys may be camelCase or snake_case.

    Example:
        ClusterSpec(
            name="prod",
            version="v1.36.4+k3s1",
            admin_cidrs=["203.0.113.7"],
            pools={
                "lb": Pool(role="balancer", count=2, type="cpx12", location="fsn1"),
                "server": Pool(role="server", count=3, type="cpx22", location="fsn1"),
            },
        )
    """

    name: Annotated[str, matching(DNS_LABEL, "Use up to 63 letters, digits and dashes.")] = Field(
        description="Names the kubeconfig's context and everything at Hetzner.", examples=["prod"]
    )
    version: K3sVersion = Field(description="The k3s release.", examples=[EXAMPLE_VERSION])
    pools: Annotated[dict[Name, Pool], BeforeValidator(distinct_names)] = Field(
        description="The machines, by pool name.",
        examples=["{server: {role: server, count: 3, type: cpx22, location: fsn1}}"],
    )
    admin_cidrs: Annotated[tuple[Annotated[Cidr, OrOutput], ...], words, OrOutput] = Field(
        (), description="Who may reach the API."
    )
    ssh_cidrs: Annotated[tuple[Annotated[Cidr, OrOutput], ...], words, OrOutput] = Field(
        (), description="Who may reach SSH on Hetzner's VMs. `adminCidrs` if left out."
    )
    ssh_keys: Annotated[dict[Name, PublicKeys], BeforeValidator(distinct_names)] = Field(
        {}, description="Each person's public key, or a list of them, for the login on every host."
    )
    oidc: Oidc | None = Field(None, description="Let people log in to the API through your identity provider.")
    rotate: Counter = Field(
        0, description="Change this number to replace the kubeconfig, tokens and generated SSH key."
    )
    endpoint: EndpointSpec = Field(EndpointSpec(), description="The address of the API and the ingress.")
    network: Network = Field(Network(), description="Ranges and MTU.")
    cni: Annotated[Literal["flannel", "cilium", "none"], choice("flannel", "cilium", "none", mistaken=_OTHER_CNIS)] = (
        Field("flannel", description="The pod network; `none` if you install your own. Fixed at bootstrap.")
    )
    cilium: CiliumSpec | None = Field(None, description="With `cni: cilium`: its version and values.")
    ingress: Annotated[IngressSpec, bare_controller] | None = Field(
        None, description="Ports 80 and 443. Traefik on all agents if left out."
    )
    forward: Annotated[dict[Name, Annotated[ForwardSpec, bare_port]], BeforeValidator(distinct_names)] = Field(
        {}, description="Further ports, each under a name of your choice."
    )
    service_lb: Boolean | None = Field(
        None, description="True keeps k3s's ServiceLB, which opens LoadBalancer Services on every node's own address."
    )
    registries: Registries | None = Field(None, description="Image mirrors and logins.")
    apply_over_ssh: Boolean | None = Field(
        None,
        description="Set up Traefik and DNS over SSH, for a machine that cannot reach the API. "
        "If left out: true without `adminCidrs`, or with a balancer behind `jump` and no chart to install.",
    )
    rancher: RancherSetting = Field(None, description="Install Rancher. A bare hostname will do.")
    hetzner_volumes: Boolean = Field(
        False, description="Install Hetzner's CSI driver. This puts the Hetzner token in the cluster."
    )
    hetzner: HetznerSpec = Field(HetznerSpec(), description="Settings for Hetzner.")
    backups: Backups = Field(Backups(), description="etcd snapshots.")
    restore_from: Text | None = Field(
        None,
        description="For a new stack: the snapshot to build it from, as a file, a name in the bucket, or `latest`.",
    )
    restore_volumes: Boolean = Field(
        False, description="With `restoreFrom`: the original is gone, so this cluster may take its Hetzner volumes."
    )
    k3s: RawFlags = Field({}, alias="k3s", description="Raw k3s flags. Each goes to the roles that have it.")
    setup: Setup = Field(Setup(), description="Packages, files, a script and sysctls for every host.")
    release_mirror: Annotated[str, web_address] = Field(
        GITHUB_RELEASES, description="Where releases come from: `<mirror>/<version>/<file>`, laid out as on GitHub."
    )
    airgap_images: Boolean = Field(False, description="Also install the release's image archive on each node.")
    offline: Annotated[tuple[Name, ...], words] = Field(
        (), description="Nodes that are down for now. They are skipped and keep their place."
    )
    discard_volumes: Annotated[tuple[Name, ...], words] = Field(
        (), description="Removed Hetzner nodes that may be deleted though their disks hold local volumes."
    )
    reconcile: Counter = Field(0, description="Change this number to repair drift and renew certificates.")
    max_unavailable: Annotated[int | str, number_or_percentage(MOST_NODES)] = Field(
        1, description="How many agents restart or drain at once: a number, or a share of them such as `10%`."
    )
    drain_timeout: Annotated[int, whole_number(1, 86400)] = Field(
        300, description="Seconds that a node's drain may take."
    )

    def unavailable_of(self, nodes: int) -> int:
        """A percentage is rounded down, as in a Deployment, but not to 0."""
        limit = self.max_unavailable
        return limit if isinstance(limit, int) else max(1, nodes * int(limit.removesuffix("%")) // 100)

    @property
    def upload_target(self) -> S3Target | None:
        """None in a drill, whose snapshots would displace production's."""
        return None if self.restore_from else self.backups.s3
