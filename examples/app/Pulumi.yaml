name: app
description: A cluster, and an app on it that answers at the floating address
runtime:
  name: python
  options:
    virtualenv: ../../.venv
