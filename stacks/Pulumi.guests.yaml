# For `scripts/lab up guests`, which runs lb-2 and agent-1 in qemu, each with a kernel of its own.
config:
  k3mesh:cluster:
    name: guests
    version: v1.36.2+k3s1
    adminCidrs: [198.51.100.7/32]
    endpoint:
      vip: 192.0.2.100/24
    pools:
      lb:
        role: balancer
        hosts:
          lb-1: {address: 192.0.2.11}
          lb-2: {address: 192.0.2.12}
      server:
        role: server
        hosts:
          server-1: {address: 192.0.2.21}
          server-2: {address: 192.0.2.22}
          server-3: {address: 192.0.2.23}
      agent:
        role: agent
        hosts:
          agent-1: {address: 192.0.2.31}
