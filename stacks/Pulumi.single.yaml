# One existing host is the whole cluster, at its own address.
config:
  k3mesh:cluster:
    name: single
    version: v1.36.2+k3s1
    adminCidrs: [198.51.100.7/32]
    pools:
      node:
        role: server
        hosts:
          node-1: {address: 192.0.2.21}
