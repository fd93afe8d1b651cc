"""Judge the facts that preflight gathered. Pure, so that each verdict is tested on made-up facts."""

from collections.abc import Iterator, Mapping
from ipaddress import ip_interface, ip_network
from typing import Any

from k3mesh.lifecycle.hosts.firewall_advice import missing_rules
from k3mesh.node.host import facts
from k3mesh.node.host.rhel import CLOUD_SETUP
from k3mesh.node.host.systems import SUPPORTED, SYSTEMS, is_supported
from k3mesh.node.k3s.download import ARCHITECTURES
from k3mesh.plan.edits import changed_settings
from k3mesh.plan.mesh import CGROUP_V2, INTERFACE, METRICS_PORT, Member, MeshPlan
from k3mesh.plan.network.links import Link, shared_link
from k3mesh.plan.record import FORMAT, NewerFormat
from k3mesh.spec.problems import Problem, abridge

MOST_SKEW_SECONDS = 30


class Facts(facts.Facts):
    skew: float
    resolved: tuple[str, ...] | None


def judge(mesh: MeshPlan, owners: list[str], facts: Mapping[str, Facts]) -> Iterator[Problem]:
    links = {name: _shared_link(mesh, name, found) for name, found in facts.items()}
    machines: dict[tuple[str, str | None], str] = {}
    hostnames: dict[str, str] = {}
    for name, found in facts.items():
        member, marker = mesh.members[name], found["marker"]
        problems = [
            *_platform(found),
            *_kernel(mesh, member, found),
            *_cloud_setup(mesh, member, found),
            *_shared_address(mesh, member, found, links[name]),
        ]
        if marker is None:
            problems += _untouched(mesh, member, found)
        else:
            problems += _marked(mesh, member, marker, owners)
        problems += _newly_claimed(member, found)
        peers = [link.address for other, link in links.items() if link and links[name] and other != name]
        problems += _firewall(mesh, member, found, peers)
        if (twin := machines.setdefault((found["machine_id"], found["boot_id"]), name)) != name:
            problems.append(f"it is the same machine as {twin}. List it once.")
        elif (
            mesh.profiles[member.role].distinct_hostnames
            and (twin := hostnames.setdefault(found["hostname"], name)) != name
        ):
            problems.append(
                f"it has the same host name as {twin} ({found['hostname']}). k3s holds its leases under that name, "
                f"so both would lead at once. Run there: hostnamectl set-hostname {name}"
            )
        yield from (Problem(name, problem) for problem in problems)


def _platform(facts: Facts) -> Iterator[str]:
    if not is_supported(facts["os"], facts["os_version"]):
        yield f"its OS is {facts['os']} {facts['os_version']}. Install {SUPPORTED}."
    if facts["machine"] not in ARCHITECTURES:
        yield f"its architecture is {facts['machine']}. Use a 64-bit system: amd64 or arm64."
    if not facts["systemd"]:
        yield "systemd is not running. k3mesh needs a machine that boots with it."
    for mount in facts["noexec"]:
        yield (
            f"{mount} is mounted noexec, and k3s runs its programs from there. Take noexec out of /etc/fstab and run "
            f"mount -o remount,exec {mount}"
            + ("; or mount another file system at /var/lib/rancher." if mount in ("/var", "/var/lib") else "")
        )
    if abs(facts["skew"]) > MOST_SKEW_SECONDS:
        yield (
            f"its clock is {abs(facts['skew']):.0f} s {'ahead of' if facts['skew'] > 0 else 'behind'} this machine's, "
            "which breaks certificates. Run timedatectl set-ntp true on whichever is wrong."
        )


def _kernel(mesh: MeshPlan, member: Member, facts: Facts) -> Iterator[str]:
    command_line = f"the one line of {file}" if (file := facts["pi_command_line"]) else "the kernel command line"
    if not facts["kernel_wireguard"] and not facts["tun"]:
        yield "it has neither WireGuard in its kernel nor /dev/net/tun. Boot a kernel with the wireguard module."
    elif not facts["kernel_wireguard"] and not facts["wireguard_go"]:
        yield (
            "its kernel cannot load wireguard, and its system has no wireguard-go. If the kernel was upgraded, reboot. "
            "Otherwise switch FIPS mode off, or remove what forbids the module in /etc/modprobe.d."
        )
    if (missing := facts["missing_modules"]) and not facts["offers_modules"]:
        package = SYSTEMS.get(facts["os"], SYSTEMS["debian"]).further_modules
        yield (
            f"its kernel cannot load {abridge(missing)}, which pods need. If the kernel was upgraded, reboot. "
            f"Otherwise install {package}, or remove what forbids it in /etc/modprobe.d."
        )
    if mesh.profiles[member.role].memory_cgroup and not facts["memory_cgroup"]:
        yield f"the memory cgroup is off. Add 'cgroup_memory=1 cgroup_enable=memory' to {command_line}; reboot."
    if CGROUP_V2 in mesh.kernel_needs(member) and not facts["suits_new_kubelets"]:
        yield (
            "it has cgroup v1, on which the kubelet of Kubernetes 1.35 and newer does not start. "
            f"Set systemd.unified_cgroup_hierarchy=1 in {command_line} and reboot; "
            "or allow it, under its pool: k3s: {kubelet-arg: [fail-cgroupv1=false]}"
        )
    if mesh.port < 1024 and facts["confines_tunnel_port"]:
        yield (
            f"AppArmor's profile for wg-quick forbids UDP port {mesh.port}, so the tunnel would not start at boot. "
            "Set network.port to 1024 or more."
        )


def _cloud_setup(mesh: MeshPlan, member: Member, facts: Facts) -> Iterator[str]:
    if facts["cloud_setup"] and mesh.profiles[member.role].inner_links and not member.login.provisioned:
        yield (
            "nm-cloud-setup is enabled, and its routing rules cut pods off. It also sets up further addresses that the "
            f"provider gives the host. Run there: systemctl disable {' '.join(CLOUD_SETUP)} && reboot"
        )


def _firewall(mesh: MeshPlan, member: Member, facts: Facts, vrrp_peers: list[str]) -> Iterator[str]:
    firewall = None if member.open_firewall else facts["firewall"]
    if firewall and (rules := missing_rules(firewall, mesh, mesh.profile_of(member), vrrp_peers)):
        fix = "Set openFirewall: true on the host or its pool, or run there:"
        yield "\n".join((f"{firewall['kind']} would drop the cluster's traffic. {fix}", *rules))


def _untouched(mesh: MeshPlan, member: Member, facts: Facts) -> Iterator[str]:
    profile = mesh.profiles[member.role]
    if facts["existing_paths"]:
        yield (
            f"it has a k3s or Kubernetes that is not this cluster's ({abridge(facts['existing_paths'])}). "
            "Uninstall that, or use another host."
        )
    if INTERFACE in facts["links"]:
        yield f"it already has a link named {INTERFACE}. Remove it."
    for path, cidr in {"network.meshCidr": mesh.cidr, **mesh.inner_ranges}.items():
        for route, link in facts["routes"]:
            # A VPN's halves of the default route overlap everything and stand for nothing.
            if ip_network(route).prefixlen >= 8 and ip_network(route).overlaps(ip_network(cidr)):
                yield f"its route {route} on {link or 'no link'} overlaps {path} ({cidr}). Set that to a free range."
    for protocol, ports in (("tcp", profile.free_tcp), ("udp", (mesh.port, *profile.free_udp))):
        for port in sorted(set(ports) & set(facts["listening"][protocol])):
            yield f"{protocol.upper()} port {port} is in use. Find its owner with ss -lnp, and stop or move it."


def _newly_claimed(member: Member, facts: Facts) -> Iterator[str]:
    taken_before = (facts["marker"] or {}).get("ports", [])
    for port in sorted(set(member.claims).difference(taken_before).intersection(facts["listening"]["tcp"])):
        yield (
            f"TCP port {port} is in use, and the balancers are to use it. Find its owner with ss -lnp, and stop or "
            "move it; or change the port under ingress or forward (for a Mesh alone, ports)."
        )


def _marked(mesh: MeshPlan, member: Member, marker: Mapping[str, Any], owners: list[str]) -> Iterator[str]:
    leave_first = "Restore the edit; or remove the host in one pulumi up, and add it back in the next."
    if marker.get("format", 1) > FORMAT:
        yield str(NewerFormat(marker["format"]))
    elif marker["owner"] not in owners:
        yield (
            f"its marker says that it is the node {marker['node']} of another cluster, or of this one under another "
            "serverToken or agentToken (an edit is no rotation: restore it, and change rotate). Remove the host from "
            "that cluster, or reinstall it and change its generation."
        )
    elif marker["node"] != member.name:
        yield f"this machine is already the node {marker['node']}, and a node cannot be renamed. {leave_first}"
    elif marker["role"] != member.role:
        yield f"it joined as {marker['role']} and cannot become {member.role} in place. {leave_first}"
    elif (marker["mesh_address"], marker["mesh_cidr"]) != (member.mesh_address, mesh.cidr):
        yield (
            f"it joined with the mesh address {marker['mesh_address']} in {marker['mesh_cidr']} and cannot be "
            f"renumbered to {member.mesh_address} in {mesh.cidr}. Restore network.meshCidr, meshAddress or meshBlock."
        )
    elif "fixed" in marker:
        yield from (f"{one.path} {one.text}" for one in changed_settings(marker["fixed"], mesh.fixed))


def _shared_link(mesh: MeshPlan, name: str, facts: Facts) -> Link | None:
    profile = mesh.profile_of(mesh.members[name])
    return shared_link(facts["links"], profile.shared_address, profile.shared_link) if profile.shared_address else None


def _shared_address(mesh: MeshPlan, member: Member, facts: Facts, link: Link | None) -> Iterator[str]:
    own = {ip_interface(address).ip for addresses in facts["links"].values() for address in addresses}
    for vip in {ip_interface(one.shared_address).ip for one in mesh.profiles.values() if one.shared_address}:
        # A server that is to stop balancing may hold it still.
        may_hold = facts["marker"] and (member.balances or METRICS_PORT in facts["marker"].get("ports", []))
        if vip in own and not may_hold:
            yield f"endpoint.vip ({vip}) is one of its own addresses. The VIP must be a free address: pick one."
        elif member.balances and link is None:
            listed = abridge(f"{name} {address}" for name, addresses in facts["links"].items() for address in addresses)
            yield (
                f"none of its links ({listed}) fits endpoint.vip ({vip}). "
                f"Pick an address on the {member.role}s' segment, or name their link in endpoint.interface."
            )
