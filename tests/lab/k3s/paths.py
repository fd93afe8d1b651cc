"""Where k3s keeps things, and how the stand-in writes there."""

import os
import tempfile
from pathlib import Path

BUNDLE = Path("/opt/lab")  # the programs that real k3s carries inside itself
HELM = Path("/usr/local/lib/lab-helm/helm")  # the real one, which only guests have
CONFIG = Path("/etc/rancher/k3s/config.yaml")
KUBECONFIG = Path("/etc/rancher/k3s/k3s.yaml")
REGISTRIES = Path("/etc/rancher/k3s/registries.yaml")
NODE_PASSWORD = Path("/etc/rancher/node/password")
RUN = Path("/run/k3s")
HELM_JOB = RUN / "helm/k3s"  # a copy of the stand-in, for the pods of Helm Jobs
AGENT = Path("/var/lib/rancher/k3s/agent")
SERVER = Path("/var/lib/rancher/k3s/server")
TLS = SERVER / "tls"
CRED = SERVER / "cred"
PASSWORDS = CRED / "passwd"
ENCRYPTION = CRED / "encryption-config.json"
DB = SERVER / "db"
ETCD = DB / "etcd"
WAL = ETCD / "member/wal"
TOMBSTONE = ETCD / "tombstone"
RESET_FLAG = DB / "reset-flag"


def write(path, text, mode=0o600):
    """Replace a file in one step, since the power may go at any time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent)
    with open(descriptor, "w") as file:
        file.write(text)
    os.chmod(temporary, mode)
    os.replace(temporary, path)
    return path
