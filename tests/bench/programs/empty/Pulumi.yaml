name: empty
description: What Pulumi itself costs
runtime:
  name: python
  options:
    virtualenv: ../../.venv
