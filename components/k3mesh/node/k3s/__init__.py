"""k3s, its data and its API."""
