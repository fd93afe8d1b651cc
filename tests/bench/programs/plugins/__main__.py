"""One resource for each plugin that a cluster on existing hosts uses, and no k3mesh."""

import pulumi_kubernetes as k8s
from pulumi import CustomResource, ResourceOptions
from pulumi_command import local

local.Command("nothing")
empty = {"apiVersion": "v1", "kind": "ConfigMap"}
CustomResource("kubernetes:core/v1:ConfigMap", "empty", empty, ResourceOptions(provider=k8s.Provider("cluster")))
