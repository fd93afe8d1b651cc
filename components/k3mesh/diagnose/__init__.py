"""`k3mesh check` and `k3mesh doctor`. They change nothing."""
