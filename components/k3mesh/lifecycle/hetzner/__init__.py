"""What is done to VMs through Hetzner's API."""
