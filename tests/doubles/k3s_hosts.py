"""Runs the k3s stand-in on lab hosts, with configs and units written out here."""

import json
import re

import yaml

from tests.lab.stack import ALLOW_CGROUP_V1
from tests.lab.wait import until

HOSTS = {"s1": "192.0.2.11", "s2": "192.0.2.12", "s3": "192.0.2.13", "a1": "192.0.2.21", "spare": "192.0.2.31"}
RELEASE = "http://198.51.100.2:8080/v1.36.2%2Bk3s1/k3s"
DATA = "/var/lib/rancher/k3s/server"
COMMON = {"token": "server-password", "agent-token": "agent-password", "secrets-encryption": True}
UNIT = """
[Unit]
After=network-online.target
Wants=network-online.target
[Service]
Type=notify
KillMode=process
Delegate=yes
Restart=always
RestartSec=1
TimeoutStartSec=0
ExecStart=/usr/local/bin/k3s {role}
[Install]
WantedBy=multi-user.target
"""


class Cluster:
    def __init__(self, lab):
        self.lab = lab

    def out(self, host, script, **options):
        return self.lab.sh(host, script, **options).stdout.strip()

    def install(self, host):
        unit = UNIT.format(role="agent" if host == "a1" else "server")
        self.lab.sh(host, "cat > /etc/systemd/system/k3s.service", input=unit)
        self.lab.sh(host, f"cd /usr/local/bin && curl -fsSO {RELEASE} && chmod +x k3s && mkdir -p /etc/rancher/k3s")

    def configure(self, host, config):
        own = {"node-name": host, "kubelet-arg": [ALLOW_CGROUP_V1]}
        self.lab.sh(host, "cat > /etc/rancher/k3s/config.yaml", input=yaml.safe_dump(own | config))

    def start(self, host, config):
        self.configure(host, config)
        self.lab.sh(host, "systemctl enable k3s && systemctl restart --no-block k3s")

    def refusal(self, host, config, flags=""):
        self.configure(host, config)
        result = self.lab.sh(host, f"timeout 30 k3s server {flags}", check=False)
        assert result.returncode == 1, result.stderr
        return result.stderr

    def joining(self, host="s1"):
        return COMMON | {"server": url(host), "token": self.out(host, f"cat {DATA}/token")}

    def wait_active(self, *hosts):
        for host in hosts:
            until(lambda host=host: self.out(host, "systemctl is-active k3s"), 120, f"k3s on {host}", 0.5)

    def wait_log(self, host, text):
        until(lambda: text in self.journal(host), 60, f"{host} to log {text!r}", 0.5)

    def journal(self, host):
        return self.out(host, "journalctl -u k3s -o cat")

    def kubectl(self, arguments, via="s1"):
        return self.out(via, f"k3s kubectl {arguments}")

    def wait_kubectl(self, arguments, via="s1"):
        return until(lambda: self.kubectl(arguments, via), 90, f"kubectl {arguments} on {via}", 1)

    def node(self, name):
        return json.loads(self.kubectl(f"get node {name} -o json"))

    def status(self, host, path, options=""):
        return int(self.out("a1", f"curl -sk -o /dev/null -w '%{{http_code}}' {options} '{url(host)}{path}'"))

    def members(self, host="s1"):
        info = self.out(host, f"curl -fsk -u server:server-password {url(host)}/db/info")
        return sorted(member.get("name", "") for member in json.loads(info)["members"])

    def names(self, host):
        text = self.out(host, "openssl s_client -connect 127.0.0.1:6443 </dev/null | openssl x509 -noout -text")
        return set(re.findall(r"(?:DNS|IP Address):([^,\s]+)", text))


def url(host):
    return f"https://{HOSTS[host]}:6443"
