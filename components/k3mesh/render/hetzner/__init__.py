"""What Hetzner's VMs and its CSI driver are given."""
