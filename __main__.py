"""The cluster that the selected stack file describes."""

import pulumi

from k3mesh import Cluster, read_stack_config

spec, credentials = read_stack_config()
# The name is part of every resource's identity, so it does not follow the stack file.
cluster = Cluster("k3mesh", spec, credentials=credentials)

for name, value in cluster.outputs().items():
    pulumi.export(name, value)
