"""Checking, using and cleaning a host."""
