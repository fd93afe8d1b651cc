config:
  k3mesh:cluster:
    name: hybrid
    version: v1.36.2+k3s1
    adminCidrs:
      - 198.51.100.7/32
    pools:
      lb:
        role: balancer
        count: 2
        type: cpx12
        location: fsn1
      server:
        role: server
        count: 1
        type: cpx22
        location: fsn1
      cloud:
        role: agent
        hosts:
          six-1:
            address: 2001:db8:5::20
          mapped-1:
            address: 198.51.100.130
            user: ubuntu
      office:
        role: agent
        labels:
          tier: edge
        hosts:
          nuc-1:
            address: 192.168.1.20
            user: ops
            site: office
            nat: true
          nuc-2:
            address: 192.168.1.21
            user: ops
            site: office
            nat: true
    releaseMirror: http://198.51.100.2:8080
    k3s:
      kubelet-arg:
        - fail-cgroupv1=false
  hcloud:endpoint: http://198.51.100.2:8081/v1
  hcloud:token:
    secure: v1:2WGOe7KRggaQPzxK:BikL/CAuDyZNYfiikCQ5MwipiE0kXICMRAENVdbulKri5mcRLrBoFdP52FHXEkMM5Esj6FoGjGOXKAfZp8LkdIEDHL71TZBYgd085LMVAs0=
encryptionsalt: v1:Dx3inMmpQ+I=:v1:5PfsTWgK36adbq+5:txiZUNzD65XzZoyAG69RkFv9B9vHbQ==
