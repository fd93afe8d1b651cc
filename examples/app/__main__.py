"""The cluster of a stack file, and an app on it. Copy a file from stacks/ to this folder, and then:

pulumi config set app:host hello.example.com
pulumi up
curl -H 'Host: hello.example.com' "http://$(pulumi stack output floatingIp)"
"""

import pulumi
import pulumi_kubernetes as k8s

from k3mesh import Cluster, read_stack_config

spec, credentials = read_stack_config()
cluster = Cluster("k3mesh", spec, credentials=credentials)
for name, value in cluster.outputs().items():
    pulumi.export(name, value)

config, labels = pulumi.Config("app"), {"app": "hello"}
deployment = k8s.apps.v1.Deployment(
    "hello",
    spec={
        "replicas": 2,
        "selector": {"match_labels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {
                "containers": [
                    {
                        "name": "web",
                        "image": config.get("image") or "busybox:1.37",
                        "command": ["sh", "-c", "echo hello > /tmp/index.html && exec httpd -f -p 8080 -h /tmp"],
                        "readiness_probe": {"tcp_socket": {"port": 8080}, "period_seconds": 2},
                    }
                ],
                "termination_grace_period_seconds": 1,
            },
        },
    },
    opts=cluster.resource_options,
)
service = k8s.core.v1.Service(
    "hello", spec={"selector": labels, "ports": [{"port": 8080}]}, opts=cluster.resource_options
)
backend = {"service": {"name": service.metadata.name, "port": {"number": 8080}}}
paths = [{"path": "/", "path_type": "Prefix", "backend": backend}]
k8s.networking.v1.Ingress(
    "hello",
    spec={"rules": [{"host": config.require("host"), "http": {"paths": paths}}]},
    opts=cluster.resource_options,
)
