"""Reading Hetzner's API from the operator's machine."""
