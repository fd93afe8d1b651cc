"""ServiceLB: a DaemonSet that takes each LoadBalancer Service's ports on the nodes, and their addresses as status."""

from ipaddress import ip_address

from . import paths, pods
from .objects import SYSTEM, holds, new
from .process import Failure, log

_PREFIX = "svccontroller.k3s.cattle.io"
_MARK, _ENABLED, _POOL = f"{_PREFIX}/nodeselector", f"{_PREFIX}/enablelb", f"{_PREFIX}/lbpool"
# Only a running ServiceLB takes it off again: with that disabled, a Service that has it cannot be deleted.
_FINALIZER = "service.kubernetes.io/load-balancer-cleanup"
_FORWARD = f"""\
set -e
PATH={paths.BUNDLE}/bin:$PATH
for range in $SRC_RANGES; do
    iptables -w -t nat -I PREROUTING -s $range -p $DEST_PROTO --dport $SRC_PORT -j DNAT --to $DEST_IPS:$DEST_PORT
done
iptables -w -t nat -I POSTROUTING -d $DEST_IPS -p $DEST_PROTO -j MASQUERADE
trap 'exit 0' TERM
sleep 2147483647 & wait
"""


def remove_daemon_sets(objects):
    for item in objects.list("apps/v1", "DaemonSet", SYSTEM, _MARK):
        objects.delete(item)


def reconcile(objects):
    for service in objects.list("v1", "Service"):
        metadata, spec = service["metadata"], service["spec"]
        try:
            if (
                spec["type"] == "LoadBalancer"
                and "loadBalancerClass" not in spec
                and "deletionTimestamp" not in metadata
            ):
                _serve(objects, service)
            elif _FINALIZER in metadata.get("finalizers", []):
                objects.delete(new("apps/v1", "DaemonSet", _name(service), SYSTEM))
                objects.set_finalizer(service, _FINALIZER, False)
        except Failure as error:
            log(f"error syncing the load balancer of {metadata['namespace']}/{metadata['name']}: {error}", "error")


def _serve(objects, service):
    objects.set_finalizer(service, _FINALIZER, True)
    nodes = objects.list("v1", "Node")
    wanted = daemon_set(service, nodes)
    if not holds(objects.find(wanted), wanted):
        objects.put(wanted)
    hosts = _ready_hosts(objects.list("v1", "Pod", SYSTEM, f"app%3D{_name(service)}"))
    if _is_local(service):
        owner = f"kubernetes.io/service-name%3D{service['metadata']['name']}"
        slices = objects.list("discovery.k8s.io/v1", "EndpointSlice", service["metadata"]["namespace"], owner)
        ends = [end for item in slices for end in item.get("endpoints") or []]
        hosts &= {end.get("nodeName") for end in ends if end["conditions"].get("ready")}
    ingress = [{"ip": address} for address in addresses([node for node in nodes if node["metadata"]["name"] in hosts])]
    if not holds(service["status"].get("loadBalancer"), {"ingress": ingress}):
        objects.patch(service, {"status": {"loadBalancer": {"ingress": ingress}}}, part="/status")


def _ready_hosts(found):
    ready = {"type": "Ready", "status": "True"}
    return {
        pod["spec"]["nodeName"] for pod in found if any(holds(c, ready) for c in pod["status"].get("conditions", []))
    }


def addresses(nodes):
    """External ones if any node has one, else internal ones."""
    listed = [entry for node in nodes for entry in node["status"].get("addresses", [])]
    by_kind = [{entry["address"] for entry in listed if entry["type"] == kind} for kind in ("ExternalIP", "InternalIP")]
    return sorted(address for address in by_kind[0] or by_kind[1] if ip_address(address).version == 4)


def _name(service):
    return f"svclb-{service['metadata']['name'][:48].rstrip('-')}-{service['metadata']['uid'][:8]}"


def _is_local(service):
    return service["spec"].get("externalTrafficPolicy") == "Local"


def daemon_set(service, nodes):
    metadata, name = service["metadata"], _name(service)
    restricted = any(_ENABLED in node["metadata"].get("labels", {}) for node in nodes)
    pool = metadata.get("labels", {}).get(_POOL)
    pod = {
        "priorityClassName": "system-node-critical",
        "automountServiceAccountToken": False,
        "securityContext": {"sysctls": [{"name": "net.ipv4.ip_forward", "value": "1"}]},
        "tolerations": pods.ON_SERVERS_TOO,
        "nodeSelector": ({_ENABLED: "true"} | ({_POOL: pool} if pool else {})) if restricted else None,
        "containers": [_container(service, port) for port in service["spec"]["ports"]],
    }
    owner = {f"{_PREFIX}/svcname": metadata["name"], f"{_PREFIX}/svcnamespace": metadata["namespace"]}
    template = {
        "metadata": {"labels": owner | {"app": name}},
        "spec": pods.with_host_folders(pod, pods.BUNDLE + pods.LIBRARIES),
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return new("apps/v1", "DaemonSet", name, SYSTEM, {"labels": owner | {_MARK: str(restricted).lower()}}, spec=spec)


def _container(service, port):
    spec, number, protocol = service["spec"], port["port"], port["protocol"]
    name = f"lb-{protocol.lower()}-{number}"
    ranges = " ".join(spec.get("loadBalancerSourceRanges", ["0.0.0.0/0"]))
    env = pods.environment(SRC_PORT=number, SRC_RANGES=ranges, DEST_PROTO=protocol)
    if _is_local(service):
        env += pods.environment(DEST_PORT=port.get("nodePort", 0))
        env.append({"name": "DEST_IPS", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}})
    else:
        env += pods.environment(DEST_PORT=number, DEST_IPS=spec["clusterIP"])
    return {
        "name": name,
        "command": ["sh", "-c", _FORWARD],
        "env": env,
        "ports": [{"name": name, "containerPort": number, "hostPort": number, "protocol": protocol}],
        "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}},
    }
