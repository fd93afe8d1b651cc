"""Reaching hosts: ssh, sessions, the fleet, and calls to the node program."""
