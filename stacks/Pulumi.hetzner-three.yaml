# Three VMs, which fit a new Hetzner account. Put your own address in adminCidrs.
config:
  k3mesh:cluster:
    name: three
    version: v1.36.4+k3s1
    adminCidrs: [198.51.100.7/32]
    pools:
      server: {role: server, count: 3, type: cpx22, location: fsn1, image: debian-13}
