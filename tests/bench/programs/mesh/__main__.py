"""A mesh from the stack's config."""

import pulumi

from k3mesh import BalancerPair, BalancerPairArgs, Mesh, MeshArgs

settings = pulumi.Config().require_object("settings")
mesh = Mesh("net", MeshArgs(**settings))
if "balancers" in settings:
    BalancerPair("front", BalancerPairArgs(mesh))
pulumi.export("addresses", mesh.addresses)
