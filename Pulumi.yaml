name: k3mesh
description: Highly available k3s on Hetzner and any SSH hosts
runtime:
  name: python
  options:
    virtualenv: .venv
stackConfigDir: stacks
requiredPulumiVersion: ">=3.244.0"
