name: web
description: Web servers behind a BalancerPair, with no Kubernetes
runtime:
  name: python
  options:
    virtualenv: ../../.venv
