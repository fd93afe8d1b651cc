"""What exists at Hetzner, and what it costs."""
