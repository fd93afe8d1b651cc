"""Addresses, paths and ports."""
