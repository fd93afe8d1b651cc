config:
  k3mesh:cluster:
    name: prod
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
      web:
        role: agent
        count: 1
        type: cpx22
        location: nbg1
    releaseMirror: http://198.51.100.2:8080
    k3s:
      kubelet-arg:
        - fail-cgroupv1=false
  hcloud:endpoint: http://198.51.100.2:8081/v1
  hcloud:token:
    secure: v1:LATTTpkO10Lt2dBq:klPfoJ4wrD2h308VYAQkpf6ava70Q46JFcNN+d6JaAVcg1I9/weVhGEl8zcUlQ9a1p3GSQozbtc5A2/l0KkAfPKo1tVMQbQFdobSxq6x0Xw=
encryptionsalt: v1:0vJxccQox1M=:v1:p0SrAJJCdFt29xK8:pt+tv+fqmSMIdslY7LLAKog4RDs4+w==
