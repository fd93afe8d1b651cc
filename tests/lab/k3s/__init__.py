"""A stand-in for k3s: its files, flags, endpoints and traps around real etcd, Kubernetes and containerd."""
