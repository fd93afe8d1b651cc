config:
  k3mesh:cluster:
    name: hybrid
    version: v1.36.2+k3s1
    adminCidrs: [198.51.100.7/32]
    pools:
      lb: {role: balancer, count: 2, type: cpx12, location: fsn1}
      server: {role: server, count: 1, type: cpx22, location: fsn1}
      cloud:
        role: agent
        hosts:
          six-1: {address: "2001:db8:5::20"}
          mapped-1: {address: 198.51.100.130, user: ubuntu}
      office:
        role: agent
        labels: {tier: edge}
        hosts:
          nuc-1: {address: 192.168.1.20, user: ops, site: office, nat: true}
          nuc-2: {address: 192.168.1.21, user: ops, site: office, nat: true}
