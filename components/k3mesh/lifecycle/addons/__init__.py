"""What runs in the cluster: ingress, DNS and charts."""
