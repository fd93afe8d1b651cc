"""Plan -> text: every file that k3mesh puts on a host. No I/O."""
