"""A new Pulumi project, as `k3mesh init` writes it."""
