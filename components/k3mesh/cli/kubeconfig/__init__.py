"""`k3mesh kubeconfig`."""
