config:
  kubeadm:vip: 192.0.2.100/24
  kubeadm:adminCidrs: [198.51.100.7/32]
  kubeadm:balancers:
    lb-1: {address: 192.0.2.11}
    lb-2: {address: 192.0.2.12}
  kubeadm:controlPlanes:
    cp-1: {address: 192.0.2.21}
    cp-2: {address: 192.0.2.22}
    cp-3: {address: 192.0.2.23}
