# Five machines of your own on one segment, reached through a jump host. The servers also run the pods.
config:
  k3mesh:cluster:
    name: onprem
    version: v1.36.2+k3s1
    adminCidrs: [198.51.100.0/25]
    endpoint:
      vip: 192.0.2.100/24
      dnsNames: [k8s.example.com]
      # For a router or firewall that ignores gratuitous ARP.
      virtualMac: true
    pools:
      lb:
        role: balancer
        user: ops
        jump: ops@198.51.100.10
        hosts:
          lb-1: {address: 192.0.2.11}
          lb-2: {address: 192.0.2.12}
      server:
        role: server
        user: ops
        jump: ops@198.51.100.10
        hosts:
          server-1: {address: 192.0.2.21}
          server-2: {address: 192.0.2.22}
          server-3: {address: 192.0.2.23}
