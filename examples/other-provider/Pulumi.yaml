name: other-provider
description: A cluster of three Droplets at DigitalOcean
runtime:
  name: python
  options:
    virtualenv: ../../.venv
