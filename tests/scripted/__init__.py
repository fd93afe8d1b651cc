"""Phases against scripted hosts: no SSH, and a clock that jumps."""
