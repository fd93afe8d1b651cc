config:
  k0s:vip: 192.0.2.100/24
  k0s:adminCidrs: [198.51.100.7/32]
  k0s:balancers:
    lb-1: {address: 192.0.2.11}
    lb-2: {address: 192.0.2.12}
  k0s:controllers:
    controller-1: {address: 192.0.2.21}
    controller-2: {address: 192.0.2.22}
    controller-3: {address: 192.0.2.23}
  k0s:workers:
    worker-1: {address: 192.0.2.31, user: ubuntu}
    worker-2: {address: 192.0.2.32, user: ubuntu, port: 2222}
