"""A stack on the lab, driven as its operator would."""

import json
import os
import signal
from contextlib import contextmanager

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.lab import Lab
from tests.lab.shell import CHECKOUT
from tests.lab.wait import until

UP = ("pulumi", "up", "--yes", "--skip-preview", "--non-interactive")
IMAGE = "lab/busybox:1"
# For programs whose stack file the lab does not write: this kubelet takes cgroup v1 without being told.
OLDER_K3S = "v1.34.9+k3s1"
SERVE = "echo hello from $HOSTNAME; head -c 10485760 /dev/urandom > /blob; exec httpd -f -p 8080 -h /"


def hosts(role, *addresses, **pool):
    """A pool from pairs of a name and the last part of its address on the shared segment."""
    return {"role": role, "hosts": {name: {"address": f"192.0.2.{last}"} for name, last in addresses}, **pool}


def cluster_of(name, **pools):
    return {
        "name": name,
        "version": "v1.36.2+k3s1",
        "adminCidrs": ["198.51.100.7/32"],
        **({"endpoint": {"vip": "192.0.2.100/24"}} if "hosts" in (pools.get("lb") or pools["server"]) else {}),
        "pools": pools,
    }


@contextmanager
def on_a_lab():
    """With K3MESH_KEEP_LAB=NAME the lab outlives the run, and the next run goes on with it."""
    if name := os.environ.get("K3MESH_KEEP_LAB"):
        yield Deployment(Lab.attach(name) if Lab(name).running() else Lab.start(name))
    else:
        with Lab.start() as lab:
            yield Deployment(lab)


class Deployment:
    def __init__(self, lab):
        self.lab = lab
        self.transcript = lab.folder / "pulumi-output"
        self.failed_writes = lab.folder / "acknowledged.failed"

    # Pulumi

    def pulumi(self, *argv, succeeds=True, **options):
        result = self.lab.run(*argv, check=False, **options)
        said = result.stdout + result.stderr
        self.remember(said)
        assert (result.returncode == 0) == succeeds, said
        assert "Traceback" not in said, said
        return said

    def remember(self, said):
        with self.transcript.open("a") as file:
            file.write(said)

    def up(self, *flags):
        return self.pulumi(*UP, *flags)

    def failing_up(self, *flags):
        return self.pulumi(*UP, *flags, succeeds=False)

    def assert_no_changes(self, **options):
        self.pulumi("pulumi", "preview", "--expect-no-changes", **options)

    def destroy(self, *flags):
        return self.pulumi("pulumi", "destroy", "--yes", "--skip-preview", *flags)

    def interrupted_up(self, words, then=lambda: None):
        """SIGKILL `up` and all that it started when it prints `words`, and clear the lock that it leaves."""
        with self.lab.popen(*UP) as process:
            said = ""
            for line in process.stdout:
                said += line
                if all(word in line for word in words):
                    then()
                    break
            else:
                raise AssertionError(f"pulumi up ended without printing {words}:\n{said}")
            for pid in [process.pid, *descendants(process.pid)]:
                kill(pid)
        self.remember(said)
        self.lab.run("pulumi", "cancel", "--yes")

    @contextmanager
    def edit(self):
        """The cluster's settings, to change in place. Hosts that they newly name are booted."""
        cluster = self.lab.cluster
        yield cluster
        self.lab.edit_config(lambda config: config.update({"k3mesh:cluster": cluster}))
        self.lab.boot_stack()

    def set(self, **settings):
        """Top-level settings; None removes one."""
        with self.edit() as cluster:
            for key, value in settings.items():
                cluster.pop(key, None) if value is None else cluster.update({key: value})

    def reconcile(self):
        self.set(reconcile=self.lab.cluster.get("reconcile", 0) + 1)

    def set_secret(self, key, value):
        self.lab.run("pulumi", "config", "set", "--secret", key, input=value)

    def outputs(self):
        return json.loads(self.lab.run("pulumi", "stack", "output", "--json", "--show-secrets").stdout)

    def findings(self, *flags):
        return json.loads(self.lab.run("k3mesh", "doctor", "--json", *flags, check=False).stdout)["findings"]

    def wait_until_healthy(self):
        def healthy():
            assert self.findings() == []
            return True

        until(healthy, 120, "doctor to find nothing", 2)

    # Kubernetes

    def kubectl(self, *argv, **options):
        return self.lab.run("kubectl", "--request-timeout=10s", *argv, **options).stdout

    def patiently(self, *argv, seconds=90):
        return until(lambda: self.lab.run("kubectl", "--request-timeout=3s", *argv), seconds, f"kubectl {argv}").stdout

    def get(self, *what):
        return json.loads(self.patiently("get", *what, "-o", "json"))

    def apply(self, *manifests):
        self.kubectl("apply", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))

    def ready_nodes(self):
        return {
            node["metadata"]["name"]
            for node in self.get("nodes")["items"]
            if {"type": "Ready", "status": "True"}.items() <= condition(node, "Ready").items()
        }

    def node_names(self):
        return {node["metadata"]["name"] for node in self.get("nodes")["items"]}

    def identity(self):
        return self.get("namespace", "kube-system")["metadata"]["uid"]

    def etcd_members(self, server):
        listed = json.loads(self.out(server, "curl -fsk https://127.0.0.1:6443/db/info"))["members"]
        return {member["name"].rpartition("-")[0] for member in listed}

    def run_web_pods(self, *nodes):
        """A pod `web-NODE` on each node, which serves a 10 MB /blob on port 8080."""
        self.apply(*(pod(f"web-{node}", nodeName=node) for node in nodes))
        self.patiently("wait", "--for=condition=Ready", "--timeout=60s", *(f"pod/web-{node}" for node in nodes))

    def pod_addresses(self):
        return {item["spec"].get("nodeName"): item["status"].get("podIP") for item in self.get("pods")["items"]}

    def wait_until_pods_talk(self, one, other):
        def fetch():
            url = f"http://{self.pod_addresses()[other]}:8080/etc/hostname"
            return self.kubectl("exec", f"web-{one}", "--", "timeout", "3", "wget", "-qO-", url) == f"web-{other}\n"

        until(fetch, 120, f"the pod on {one} to reach the one on {other}", 1)

    # Hosts

    def out(self, host, script):
        return self.lab.sh(host, script).stdout.strip()

    def holder(self, address, *balancers):
        def the_one():
            powered = [name for name in balancers if self.lab.host(name).powered()]
            holders = [name for name in powered if f" {address}/" in self.out(name, "ip -o address")]
            return holders[0] if len(holders) == 1 else None

        return until(the_one, 60, f"one balancer to hold {address}")

    def wait_until_standing_by(self, balancer):
        state = "journalctl -b -u k3mesh-keepalived -o cat | grep Entering | tail -1"
        until(lambda: "BACKUP" in self.out(balancer, state), 60, f"{balancer} to stand by")

    def process_starts(self, *names):
        """Changes whenever a service of ours restarts."""
        script = "systemctl show -p Id,InvocationID k3s k3s-agent wg-quick@k3mesh k3mesh-haproxy k3mesh-keepalived"
        return {name: self.out(name, script) for name in names}

    def is_open(self, source, address, port):
        """Whether a TCP connection from a host, or from the operator (None), is accepted."""
        probe = f"timeout 1.5 bash -c '</dev/tcp/{address}/{port}'"
        run = self.lab.sh(source, probe, check=False) if source else self.lab.run("sh", "-c", probe, check=False)
        return run.returncode == 0

    # The client that writes all along

    @contextmanager
    def writer(self, token=None):
        """Gives a function that returns the names of the writes acknowledged so far."""
        log = self.lab.folder / "acknowledged"
        log.write_text("")
        self.failed_writes.write_text("")
        login = {"TOKEN": token} if token else {}
        with self.lab.popen("python3", CHECKOUT / "tests/scenarios/writer.py", log, env=login) as writer:
            try:
                until(log.read_text, 60, "the first write")
                yield lambda: set(log.read_text().split())
                written = log.read_text()
                until(lambda: log.read_text() != written, 90, "a write after the change")
            finally:
                writer.kill()

    @contextmanager
    def writing(self, token=None):
        """No acknowledged write is lost, the cluster stays the same one, and a further `up` has nothing to do."""
        identity = self.identity()
        with self.writer(token) as acknowledged:
            yield
        stored = self.patiently("get", "configmaps", "-l", "written", "-o", "jsonpath={..metadata.name}").split()
        assert acknowledged() <= set(stored)
        assert self.identity() == identity
        self.assert_no_changes()


def pod(name, labels=None, **spec):
    container = {"name": "web", "image": IMAGE, "imagePullPolicy": "Never", "command": ["sh", "-c", SERVE]}
    container["readinessProbe"] = {"tcpSocket": {"port": 8080}, "periodSeconds": 3}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels or {"app": name}},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 0, **spec},
    }


def condition(node, kind):
    return next((entry for entry in node["status"].get("conditions", []) if entry["type"] == kind), {})


def descendants(pid):
    children = []
    for task in os.listdir(f"/proc/{pid}/task") if os.path.exists(f"/proc/{pid}/task") else ():
        try:
            with open(f"/proc/{pid}/task/{task}/children") as file:
                children += map(int, file.read().split())
        except OSError:
            continue
    return [*children, *(grandchild for child in children for grandchild in descendants(child))]


def kill(pid):
    try:
        os.kill(pid, signal.SIGKILL)
    except ProcessLookupError:
        return


def new_private_key():
    return Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
