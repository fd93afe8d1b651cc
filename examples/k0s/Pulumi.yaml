name: k0s
description: The mesh and balancers for a k0s cluster, and its k0sctl file. Tested with mocks only
runtime:
  name: python
  options:
    virtualenv: ../../.venv
