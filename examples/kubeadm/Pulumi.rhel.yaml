# For Rocky, Alma or RHEL hosts, where firewalld is on: pulumi stack init rhel
config:
  kubeadm:vip: 192.0.2.100/24
  kubeadm:adminCidrs: [198.51.100.7/32]
  kubeadm:balancers:
    lb-1: {address: 192.0.2.11, openFirewall: true}
    lb-2: {address: 192.0.2.12, openFirewall: true}
  kubeadm:controlPlanes:
    cp-1: {address: 192.0.2.21, openFirewall: true}
    cp-2: {address: 192.0.2.22, openFirewall: true}
    cp-3: {address: 192.0.2.23, openFirewall: true}
