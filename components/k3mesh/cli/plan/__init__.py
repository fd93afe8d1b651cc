"""`k3mesh plan`."""
