"""What the `k3mesh` command does to a live cluster, with the phases' own code."""
