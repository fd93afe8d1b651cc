name: multipass
description: A Hetzner cluster whose agents are VMs that another provider makes
runtime:
  name: python
  options:
    virtualenv: ../../.venv
