# Everything at Hetzner. Put your own address in adminCidrs.
config:
  k3mesh:cluster:
    name: prod
    version: v1.36.4+k3s1
    adminCidrs: [198.51.100.7/32]
    pools:
      lb: {role: balancer, count: 2, type: cpx12, location: fsn1, image: debian-13}
      server: {role: server, count: 3, type: cpx22, location: fsn1, image: debian-13}
      web: {role: agent, count: 2, type: cpx22, location: fsn1, image: debian-13}
