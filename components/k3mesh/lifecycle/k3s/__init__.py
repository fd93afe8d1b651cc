"""Servers and agents, from bootstrap to removal and restore."""
