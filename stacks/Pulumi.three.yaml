# Three existing hosts on one segment: each is a server, a balancer and an ingress node.
config:
  k3mesh:cluster:
    name: three
    version: v1.36.2+k3s1
    adminCidrs: [198.51.100.7/32]
    endpoint:
      vip: 192.0.2.100/24
    pools:
      node:
        role: server
        hosts:
          node-1: {address: 192.0.2.21}
          node-2: {address: 192.0.2.22}
          node-3: {address: 192.0.2.23}
