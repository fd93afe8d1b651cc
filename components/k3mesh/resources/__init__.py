"""The Pulumi components. They wire plans to phases, and decide nothing."""
