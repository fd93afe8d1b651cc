"""The components at Hetzner."""
