name: mesh
description: A mesh, and balancers if its settings name any
runtime:
  name: python
  options:
    virtualenv: ../../.venv
