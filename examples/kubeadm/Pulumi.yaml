name: kubeadm
description: A kubeadm control plane behind k3mesh's mesh and balancers
runtime:
  name: python
  options:
    virtualenv: ../../.venv
