"""Network faults that scenarios switch on and off."""

from tests.lab.shell import LabError
from tests.lab.toolchain import machine
from tests.lab.wait import until


class Faults:
    def __init__(self, lab):
        self.lab = lab

    def renumber_site(self, name):
        """Change the outside address of the NAT that this host is behind, and return the new one."""
        sites = [link.bridge for link in self.lab.host(name).links if link.bridge in self.lab.network.sites()]
        if not sites:
            raise LabError(f"{name} is not behind a site's NAT")
        return self.lab.network.renumber_site(sites[0])

    def limit_mtu(self, name, mtu):
        """Silently drop larger packets to and from a host; None ends it. TCP passes, as where routers clamp its MSS."""
        # IPv6's length leaves out its 40-byte header.
        rules = mtu and f"meta l4proto tcp accept; ip length > {mtu} drop; ip6 length > {mtu - 40} drop;"
        self._drop_on_link(name, "mtu", rules)

    def partition(self, name, cut):
        """While `cut`, silently drop all to and from a host. Its link stays up."""
        self._drop_on_link(name, "cut", "drop;" if cut else None)

    def _drop_on_link(self, name, fault, rules):
        port = self.lab.host(name).links[0].port
        table = f"netdev {fault}_{port}"
        script = f"table {table}\ndelete table {table}\n"
        for hook in ("ingress", "egress") if rules else ():
            chain = f"chain {hook}_side {{ type filter hook {hook} device {port} priority 0; {rules} }}"
            script += f"table {table} {{\n{chain}\n}}\n"
        self.lab.router_sh("nft -f -", input=script)

    def delay(self, name, milliseconds, jitter=0, loss=0):
        """Delay each direction of a host's link, and lose `loss` percent of its packets; None ends it."""
        link = self.lab.host(name).links[0]
        if not link.bridge:
            raise LabError(f"{name} has a point-to-point link, and only links to a segment can be delayed")
        port, process = link.port, f"delay-{link.port}"
        self.lab.stop(process)
        self.lab.router_sh(f"""
            for device in {port}a {port}b {port}x; do ip link delete $device 2>/dev/null || true; done
            ip link set {port} master {link.bridge}
            rm -rf /run/{process}
        """)
        if milliseconds is None:
            return
        machine.require("vde_switch", "wirefilter")
        # host - port - bridge x - tap a - wirefilter - tap b - the segment
        self.lab.router_sh(f"""
            ip link add {port}x up type bridge mcast_snooping 0
            ip tuntap add {port}a mode tap && ip link set {port}a master {port}x up
            ip tuntap add {port}b mode tap && ip link set {port}b master {link.bridge} up
        """)
        script = f"""
            vde_switch --daemon --hub --tap {port}a --sock /run/{process}
            until [ -S /run/{process}/ctl ]; do sleep 0.05; done
            sleep infinity | wirefilter -v /run/{process}:tap://{port}b -d {milliseconds}+{jitter} -l {loss}
        """
        self.lab.spawn(process, "sh", "-ec", script, netns="router")
        forwarding = f"bridge link show dev {port}a | grep forwarding && bridge link show dev {port}b | grep forwarding"
        until(lambda: self.lab.router_sh(forwarding), 20, f"the delay line of {name}", 0.05)
        self.lab.router_sh(f"ip link set {port} master {port}x")
