"""The pod network, as flannel's VXLAN backend makes it. The device is made at start and at no other time."""

import hashlib
import json
from ipaddress import ip_network
from pathlib import Path

from . import paths
from .process import Failure, log, run
from .runtime import CNI_FOLDER

_DEVICE = "flannel.1"
_ADDRESS = "flannel.alpha.coreos.com/public-ip"
_BACKEND = "flannel.alpha.coreos.com/backend-data"
_VXLAN_OVERHEAD = 50


class Flannel:
    def __init__(self, node_name, interface, cluster_cidr):
        self._name = node_name
        self._interface = interface
        self._address = interface.addresses[0]
        self._mtu = interface.mtu - _VXLAN_OVERHEAD
        self._mac = "02:" + hashlib.sha256(node_name.encode()).digest()[:5].hex(":")
        self._cluster_cidr = cluster_cidr
        self._peers = set()

    def annotations(self):
        return {_ADDRESS: self._address, _BACKEND: json.dumps({"VNI": 1, "VtepMAC": self._mac})}

    def start(self, nodes):
        subnet = nodes.wait_for(lambda items: items.get(self._name, {}).get("spec", {}).get("podCIDR"))
        for switch in ("ipv4/ip_forward", "bridge/bridge-nf-call-iptables"):
            Path("/proc/sys/net", switch).write_text("1")
        self._make_device(subnet)
        self._allow_and_masquerade()
        self._write_cni_config(subnet)
        nodes.on_change("Routing to other nodes", self._route)

    def _make_device(self, subnet):
        wanted = (self._interface.name, self._address, self._mtu, self._mac, [_gateway(subnet)])
        if _present_device() != wanted:  # one that fits is kept, so that pods talk on through a restart
            if Path("/sys/class/net", _DEVICE).exists():
                run("ip", "link", "delete", _DEVICE)
            run(
                *("ip", "link", "add", _DEVICE, "address", self._mac, "mtu", self._mtu, "type", "vxlan", "id", 1),
                *("local", self._address, "dev", self._interface.name, "dstport", 8472, "nolearning"),
            )
            run("ip", "address", "add", f"{_gateway(subnet)}/32", "dev", _DEVICE)
        run("ip", "link", "set", _DEVICE, "up")

    def _allow_and_masquerade(self):
        pods = self._cluster_cidr
        for table, rule in (
            ("filter", f"FORWARD -s {pods} -j ACCEPT"),
            ("filter", f"FORWARD -d {pods} -j ACCEPT"),
            ("nat", f"POSTROUTING -s {pods} ! -d {pods} -j MASQUERADE"),
        ):
            try:
                run("iptables", "-w", "-t", table, "-C", *rule.split())
            except Failure:
                run("iptables", "-w", "-t", table, "-A", *rule.split())

    def _write_cni_config(self, subnet):
        bridge = {
            "type": "bridge",
            "bridge": "cni0",
            "mtu": self._mtu,
            "isDefaultGateway": True,
            "forceAddress": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "subnet": subnet},
        }
        plugins = [bridge, {"type": "portmap", "capabilities": {"portMappings": True}}]
        document = {"name": "cbr0", "cniVersion": "1.0.0", "plugins": plugins}
        paths.write(CNI_FOLDER / "10-flannel.conflist", json.dumps(document))

    def _route(self, nodes):
        peers = set()
        for name, node in nodes.items():
            notes = node["metadata"].get("annotations", {})
            if name != self._name and _ADDRESS in notes and "podCIDR" in node["spec"]:
                peers.add((node["spec"]["podCIDR"], json.loads(notes[_BACKEND])["VtepMAC"], notes[_ADDRESS]))
        for verb, changed in (("del", self._peers - peers), ("replace", peers - self._peers)):
            for subnet, mac, address in changed:
                try:
                    run("ip", "neighbour", verb, _gateway(subnet), "lladdr", mac, "dev", _DEVICE)
                    run("bridge", "fdb", verb, mac, "dev", _DEVICE, "dst", address)
                    run("ip", "route", verb, subnet, "via", _gateway(subnet), "dev", _DEVICE, "onlink")
                except Failure as error:
                    log(f"Failed to update the route to {subnet}: {error}", "error")
        self._peers = peers


def _gateway(subnet):
    return str(ip_network(subnet)[0])


def _present_device():
    for link in json.loads(run("ip", "-j", "-d", "address")):
        if link["ifname"] == _DEVICE:
            vxlan = link["linkinfo"]["info_data"]
            own = [address["local"] for address in link["addr_info"] if address["family"] == "inet"]
            return vxlan.get("link"), vxlan.get("local"), link["mtu"], link["address"], own
    return None
