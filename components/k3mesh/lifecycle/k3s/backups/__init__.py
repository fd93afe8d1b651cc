"""Snapshots: saving, finding and checking them."""
