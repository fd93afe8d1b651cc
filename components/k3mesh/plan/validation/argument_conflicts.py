"""Arguments of k3s's programs that contradict the plan, or each other."""

import re
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network

from k3mesh.plan.flags import Flags, listed
from k3mesh.plan.network.cni import CNIS
from k3mesh.plan.network.endpoint import API_PORT
from k3mesh.plan.network.profiles import LISTENERS, node_port_range
from k3mesh.plan.validation.argument_values import go_bool, go_int, go_seconds
from k3mesh.plan.validation.findings import Caution, Finding
from k3mesh.plan.validation.pool_flags import Given, PoolFlags
from k3mesh.spec import ClusterSpec, Problem
from k3mesh.spec.network_values import literal

Arguments = Mapping[str, Given]

_MADE_BY_K3S = re.compile(
    r"kubeconfig|master|(client-ca|root-ca|tls-cert|tls-private-key|requestheader-client-ca)-file"
    r"|etcd-(ca|cert|key)file|kubelet-(certificate-authority|client-certificate|client-key)"
    r"|cluster-signing-.*-file|listen-client-http-urls"
)
_READ_AT_START = re.compile(
    r"(admission-control-config|audit-policy|authorization-policy|token-auth|tracing-config|.*-webhook-config)-file"
    r"|authorization-config|config"
)
_OWN_PORTS = {
    ("kubelet-arg", "healthz-port"): 10248,
    ("kubelet-arg", "read-only-port"): 0,
    ("kube-proxy-arg", "metrics-bind-address"): 10249,
    ("kube-proxy-arg", "healthz-bind-address"): 10256,
    ("kube-controller-manager-arg", "secure-port"): 10257,
    ("kube-cloud-controller-manager-arg", "secure-port"): 10258,
    ("kube-scheduler-arg", "secure-port"): 10259,
}
_MASKS = ("node-cidr-mask-size-ipv4", "node-cidr-mask-size")
_ELECTED = ("kube-controller-manager-arg", "kube-cloud-controller-manager-arg", "kube-scheduler-arg")


def argument_conflicts(
    spec: ClusterSpec, cluster_flags: Flags, pool: PoolFlags, servers: int, nodes: int
) -> Iterator[Finding]:
    """`nodes` counts servers and agents."""
    arguments = pool.arguments
    yield from _of_any_program(pool)
    yield from _of_kubelet(spec, cluster_flags, arguments["kubelet-arg"])
    yield from _within_kubelet(arguments["kubelet-arg"], pool.at_hetzner)
    yield from _of_proxy(spec, cluster_flags, arguments["kube-proxy-arg"])
    yield from _of_api_server(cluster_flags, arguments["kube-apiserver-arg"])
    yield from _of_controller_manager(spec, arguments["kube-controller-manager-arg"])
    yield from _of_node_ranges(spec, arguments["kube-controller-manager-arg"], nodes)
    for flag in _ELECTED:
        yield from _of_election(arguments[flag], servers)
    yield from _of_etcd(arguments["etcd-arg"])


def _off(arguments: Arguments, name: str) -> Given | None:
    given = arguments.get(name)
    return given if given and go_bool(given.value) is False else None


def _number(arguments: Arguments, name: str, default: int) -> int | None:
    return go_int(arguments[name].value) if name in arguments else default


def _first(arguments: Arguments, *names: str) -> Given | None:
    return next((arguments[name] for name in names if name in arguments), None)


def _parts(given: Given) -> list[str]:
    return [part.strip() for part in given.value.split(",") if part.strip()]


def _ranges(given: Given) -> list[IPv4Network | IPv6Network]:
    """Empty for a value that is not ranges, which is refused apart."""
    try:
        return [ip_network(part, strict=False) for part in _parts(given)]
    except ValueError:
        return []


def _covers(given: Given, cidr: str) -> bool:
    wanted, ranges = ip_network(cidr), _ranges(given)
    return not ranges or any(wanted[0] in one and wanted[-1] in one for one in ranges)


def _of_any_program(pool: PoolFlags) -> Iterator[Finding]:
    for flag, given in ((flag, given) for flag, named in pool.arguments.items() for given in named.values()):
        if _MADE_BY_K3S.fullmatch(given.name):
            text = f"{given.name} replaces what k3s sets up, so its programs may no longer reach each other. Remove it."
            yield Caution(given.path, text)
        if pool.lacks_files and _READ_AT_START.fullmatch(given.name) and given.value not in ("", *pool.setup.files):
            text = f"{given.name} names a file that a new VM does not have, and k3s does not start without it."
            fix = f"Put {given.value} under setup.files."
            # A snapshot of the user's may have it, and those go by number.
            yield (Caution if pool.own_image else Problem)(given.path, f"{text} {fix}")
        if (usual := _OWN_PORTS.get((flag, given.name))) is not None:
            port = go_int(given.value.rpartition(":")[2])
            on_this_role = pool.role == "server" or port in (6444, 10010, 10250)
            moved = any(name in pool.arguments[other] for (other, name), own in _OWN_PORTS.items() if own == port)
            if port != usual and port in LISTENERS and on_this_role and not moved:
                yield Problem(given.path, f"{given.name} takes port {port}, which k3s has in use. Pick another.")


def _of_kubelet(spec: ClusterSpec, cluster_flags: Flags, arguments: Arguments) -> Iterator[Finding]:
    provider = arguments.get("cloud-provider")
    if provider and provider.value == "external" and cluster_flags.get("disable-cloud-controller"):
        yield Caution(
            provider.path,
            "with cloud-provider=external and k3s.disable-cloud-controller, every node keeps the uninitialized taint "
            "and runs no DNS or Traefik until you install a cloud controller. Remove both, unless you do.",
        )
    if given := _off(arguments, "enable-server"):
        yield Problem(given.path, "enable-server=false cuts the API off from the kubelet, which up checks. Remove it.")
    if given := _off(arguments, "register-node"):
        yield Caution(given.path, "with register-node=false no node joins until you create its Node. Remove it.")
    if given := _off(arguments, "enable-debugging-handlers"):
        yield Caution(given.path, "enable-debugging-handlers=false turns off kubectl logs and exec. Remove it.")
    domain = str(cluster_flags.get("cluster-domain", "cluster.local"))
    if (given := arguments.get("cluster-domain")) and given.value.lower().rstrip(".") != domain.lower().rstrip("."):
        text = f"cluster-domain is not {domain}, so pods will not find Services by short names."
        yield Caution(given.path, f"{text} Set k3s.cluster-domain instead.")
    dns = listed(cluster_flags, "cluster-dns") or [str(ip_network(spec.network.service_cidr)[10])]
    if (given := arguments.get("cluster-dns")) and "coredns" not in listed(cluster_flags, "disable"):
        # A cache on each node, by custom, has a link-local address.
        ips = [ip for ip in map(literal, _parts(given)) if ip]
        if ips and not any(str(ip) in dns or ip.is_link_local for ip in ips):
            text = f"cluster-dns is not CoreDNS's address ({dns[0]}), so pods may not resolve Services."
            yield Caution(given.path, f"{text} Set k3s.cluster-dns instead.")


def pod_room_cautions(spec: ClusterSpec, pools: Sequence[PoolFlags]) -> Iterator[Caution]:
    masks = (_first(pool.arguments["kube-controller-manager-arg"], *_MASKS) for pool in pools)
    mask = next((go_int(given.value) for given in masks if given), None) or 24
    for given in filter(None, (pool.arguments["kubelet-arg"].get("max-pods") for pool in pools)):
        if (
            CNIS[spec.cni].uses_node_cidrs
            and 0 < mask <= 30
            and (go_int(given.value) or 0) > (room := 2 ** (32 - mask))
        ):
            text = f"max-pods is more than a node's /{mask} has addresses for, so pods past {room - 3} will not start."
            yield Caution(given.path, f"{text} Lower it.")


def _within_kubelet(arguments: Arguments, at_hetzner: bool) -> Iterator[Finding]:
    # A kubelet configuration file may hold the other half of each pair, and an existing host may have a drop-in.
    if "config" in arguments or "config-dir" in arguments:
        return
    kind = Problem if at_hetzner else Caution
    low, high = _number(arguments, "image-gc-low-threshold", 80), _number(arguments, "image-gc-high-threshold", 85)
    given = _first(arguments, "image-gc-low-threshold", "image-gc-high-threshold")
    if given and low is not None and high is not None and 0 <= high <= low <= 100:
        text = f"image-gc-low-threshold ({low}) must be below image-gc-high-threshold ({high}). Set both."
        yield kind(given.path, text)
    if given := arguments.get("eviction-soft"):
        periods = arguments.get("eviction-soft-grace-period")
        for signal, _, amount in (part.partition("<") for part in _parts(given)):
            if amount.strip() not in ("", "0%", "100%") and (not periods or signal.strip() not in periods.value):
                text = f"eviction-soft needs a grace period. Add eviction-soft-grace-period={signal.strip()}=90s."
                yield kind(given.path, text)
    if given := arguments.get("enforce-node-allocatable"):
        for part in re.findall(r"(?:system|kube)-reserved", given.value):
            if f"{part}-cgroup" not in arguments:
                yield kind(given.path, f"enforce-node-allocatable lists {part}. Add {part}-cgroup, or take it out.")
    policy = arguments.get("cpu-manager-policy")
    reserved = any("cpu" in arguments[name].value for name in ("kube-reserved", "system-reserved") if name in arguments)
    if policy and policy.value == "static" and not reserved and "reserved-cpus" not in arguments:
        yield kind(policy.path, "cpu-manager-policy=static needs a reserved CPU. Add kube-reserved=cpu=500m.")


def _of_proxy(spec: ClusterSpec, cluster_flags: Flags, arguments: Arguments) -> Iterator[Caution]:
    if cluster_flags.get("disable-kube-proxy"):
        text = "has no effect with k3s.disable-kube-proxy. Remove one of them."
        yield from (Caution(given.path, text) for given in arguments.values())
        return
    network = spec.network
    if (given := arguments.get("cluster-cidr")) and not _covers(given, network.pod_cidr):
        text = f"cluster-cidr is not network.podCidr ({network.pod_cidr}), so kube-proxy takes pods for outsiders."
        yield Caution(given.path, f"{text} Remove it.")
    if (given := arguments.get("nodeport-addresses")) and not _covers(given, network.mesh_cidr):
        text = "nodeport-addresses leaves out the mesh, the only place where NodePorts answer."
        yield Caution(given.path, f"{text} Add {network.mesh_cidr}.")
    if given := arguments.get("hostname-override"):
        yield Caution(given.path, "hostname-override hides its own node from kube-proxy. Remove it.")


def _of_api_server(cluster_flags: Flags, arguments: Arguments) -> Iterator[Finding]:
    if (given := arguments.get("advertise-port")) and go_int(given.value) not in (None, 0, API_PORT):
        yield Problem(given.path, f"advertise-port must be {API_PORT}, where pods reach the servers. Remove it.")
    if (given := arguments.get("authorization-mode")) and not given.adds and not {"Node", "RBAC"} <= {*_parts(given)}:
        text = "authorization-mode replaces k3s's Node,RBAC, on which the kubelets and every role rely. List both."
        yield Caution(given.path, text)
    given = arguments.get("kubelet-preferred-address-types")
    if given and not given.adds and "InternalIP" not in _parts(given):
        text = "kubelet-preferred-address-types lacks InternalIP, and kubelets answer only there. Put it first."
        yield Caution(given.path, text)
    if (given := arguments.get("endpoint-reconciler-type")) and given.value == "none":
        text = "with endpoint-reconciler-type=none, agents and pods do not learn the servers' addresses. Remove it."
        yield Caution(given.path, text)
    lowest, highest = map(int, node_port_range(cluster_flags).split("-"))
    given = arguments.get("kubernetes-service-node-port")
    if given and (port := go_int(given.value)) and not lowest <= port <= highest:
        text = f"kubernetes-service-node-port must be a NodePort. Pick one from {lowest} to {highest}."
        yield Problem(given.path, text, rests_on=("k3s.service-node-port-range",))
    enabled, disabled = arguments.get("enable-admission-plugins"), arguments.get("disable-admission-plugins")
    if enabled and disabled and (both := sorted({*_parts(enabled)} & {*_parts(disabled)})):
        yield Problem(disabled.path, f"the admission plugin {both[0]} is both enabled and disabled. Keep one.")


def _of_controller_manager(spec: ClusterSpec, arguments: Arguments) -> Iterator[Finding]:
    network = spec.network
    given = arguments.get("cluster-cidr")
    if (
        given
        and CNIS[spec.cni].uses_node_cidrs
        and any(not one.overlaps(ip_network(network.pod_cidr)) for one in _ranges(given))
    ):
        text = f"cluster-cidr is outside network.podCidr ({network.pod_cidr}), which flannel routes. Set that instead."
        yield Problem(given.path, text, rests_on=("network.podCidr", "cni"))
    if (given := arguments.get("service-cluster-ip-range")) and not _covers(given, network.service_cidr):
        text = f"service-cluster-ip-range is not network.serviceCidr ({network.service_cidr}). Set that instead."
        yield Caution(given.path, text)
    if (given := _off(arguments, "allocate-node-cidrs")) and CNIS[spec.cni].uses_node_cidrs:
        text = "allocate-node-cidrs=false leaves flannel without a range for each node. Remove it, or set cni: none."
        yield Problem(given.path, text, rests_on=("cni",))


def _of_node_ranges(spec: ClusterSpec, arguments: Arguments, nodes: int) -> Iterator[Problem]:
    given = _first(arguments, *_MASKS)
    if not given or not CNIS[spec.cni].uses_node_cidrs or not 0 < (mask := go_int(given.value) or 0) <= 32:
        return
    pods = ip_network(spec.network.pod_cidr)
    # Kubernetes cuts a range into at most 2**16 pieces, and a node needs an address for its bridge and one for a pod.
    lowest, highest = pods.prefixlen + (max(nodes, 1) - 1).bit_length(), min(pods.prefixlen + 16, 30)
    if not lowest <= mask <= highest:
        text = f"{given.name}={mask} does not cut network.podCidr ({pods}) into usable ranges for {nodes} nodes."
        yield Problem(given.path, f"{text} Use {lowest} to {highest}.", rests_on=("network.podCidr", "cni"))


def _of_election(arguments: Arguments, servers: int) -> Iterator[Finding]:
    if given := _off(arguments, "leader-elect"):
        if servers > 1:
            yield Caution(given.path, f"with leader-elect=false all {servers} servers act at once and race. Remove it.")
        return
    defaults = {"leader-elect-lease-duration": 15, "leader-elect-renew-deadline": 10, "leader-elect-retry-period": 2}
    lease, renew, retry = (
        go_seconds(arguments[name].value) if name in arguments else seconds for name, seconds in defaults.items()
    )
    given = _first(arguments, *defaults)
    if given and lease and renew and retry and "config" not in arguments and not lease > renew > 1.2 * retry:
        text = f"leader-elect-renew-deadline ({renew:g}s) must be below leader-elect-lease-duration ({lease:g}s) and"
        yield Problem(given.path, f"{text} above 1.2 times leader-elect-retry-period ({retry:g}s). Set all three.")


def _of_etcd(arguments: Arguments) -> Iterator[Problem]:
    beat, timeout = _number(arguments, "heartbeat-interval", 500), _number(arguments, "election-timeout", 5000)
    given = _first(arguments, "election-timeout", "heartbeat-interval")
    if given and beat is not None and timeout is not None and not 0 < 5 * beat <= timeout <= 50000:
        text = f"election-timeout ({timeout}) must be at least 5 times heartbeat-interval ({beat}), and at most 50000."
        yield Problem(given.path, f"{text} Set both, in milliseconds.")
