name: plugins
description: What Pulumi and the two plugins cost
runtime:
  name: python
  options:
    virtualenv: ../../.venv
