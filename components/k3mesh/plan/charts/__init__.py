"""Helm charts, their versions and values."""
