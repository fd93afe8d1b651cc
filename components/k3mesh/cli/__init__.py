"""The `k3mesh` command."""
