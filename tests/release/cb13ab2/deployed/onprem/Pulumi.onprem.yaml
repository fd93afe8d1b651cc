config:
  k3mesh:cluster:
    name: onprem
    version: v1.36.2+k3s1
    adminCidrs:
    - 198.51.100.0/25
    endpoint:
      vip: 192.0.2.100/24
      dnsNames:
      - k8s.example.com
      virtualMac: true
    pools:
      lb:
        role: balancer
        hosts:
          lb-1:
            address: 192.0.2.11
          lb-2:
            address: 192.0.2.12
      server:
        role: server
        user: ops
        hosts:
          server-1:
            address: 192.0.2.21
          server-2:
            address: 192.0.2.22
          server-3:
            address: 192.0.2.23
      agent:
        role: agent
        hosts:
          agent-1:
            address: 192.0.2.31
            user: ops
            port: 2222
            jump: ops@198.51.100.10
    releaseMirror: http://198.51.100.2:8080
    k3s:
      kubelet-arg:
      - fail-cgroupv1=false
encryptionsalt: v1:FP+lFoM+5Ow=:v1:TD+bZE0PxjlhKJeM:mRGwcfUZ0bmApckDBvaoFFHw2YhsZg==
