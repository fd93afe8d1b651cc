config:
  k3mesh:cluster:
    name: prod
    version: v1.36.2+k3s1
    adminCidrs: [198.51.100.7/32]
    pools:
      lb: {role: balancer, count: 2, type: cpx12, location: fsn1}
      server: {role: server, count: 1, type: cpx22, location: fsn1}
      web: {role: agent, count: 1, type: cpx22, location: nbg1}
