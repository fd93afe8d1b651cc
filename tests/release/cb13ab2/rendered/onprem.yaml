agent-1:
  /etc/k3mesh/firewall.nft: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    table inet k3mesh
    delete table inet k3mesh

    table inet k3mesh {
        # Before destination NAT, which would carry NodePorts past an input chain.
        chain arriving {
            type filter hook prerouting priority mangle; policy accept;
            iifname { "lo", "k3mesh", "cni0", "flannel.1" } accept
            ct direction reply accept
            ip daddr { 10.44.0.0/16, 10.42.0.0/16, 10.43.0.0/16 } drop
            fib daddr type local jump to_this_host
        }

        chain to_this_host {
            tcp dport 2222 accept
            udp dport 51820 accept
            tcp dport 2379-2382 drop
            tcp dport 10248-10250 drop
            tcp dport 10256-10259 drop
            tcp dport 30000-32767 drop
            tcp dport 80 drop
            tcp dport 443 drop
            tcp dport 10280 drop
            udp dport 8472 drop
            udp dport 30000-32767 drop
        }

        chain passing {
            type filter hook forward priority filter; policy accept;
        }
    }
  /etc/rancher/k3s/config.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    flannel-iface: "k3mesh"
    node-ip: ["10.44.3.124"]
    node-name: "agent-1"
    # flannel takes its MTU from the mesh (1420) when k3s starts.
  /etc/rancher/k3s/config.yaml.d/50-k3mesh-join.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    server: "https://192.0.2.100:6443"
    token: "K10cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc::node:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
  /etc/systemd/system/k3mesh-firewall.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: host firewall
    DefaultDependencies=no
    After=local-fs.target nftables.service
    Before=network-pre.target
    Wants=network-pre.target
    PartOf=nftables.service
    ReloadPropagatedFrom=nftables.service

    [Service]
    Type=oneshot
    RemainAfterExit=yes
    ExecStart=/usr/sbin/nft -f /etc/k3mesh/firewall.nft
    ExecReload=/usr/sbin/nft -f /etc/k3mesh/firewall.nft

    [Install]
    WantedBy=multi-user.target nftables.service
  /etc/systemd/system/k3mesh-tunnel-watch.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: revive the tunnel and its handshakes
    After=wg-quick@k3mesh.service
    PartOf=wg-quick@k3mesh.service
    StartLimitIntervalSec=0

    [Service]
    # For relaying. Not in wg-quick's PostUp, which Ubuntu's AppArmor profile forbids to write there.
    ExecStartPre=-/bin/sh -c 'echo 1 > /proc/sys/net/ipv4/conf/k3mesh/forwarding'
    Environment=PYTHONPATH=/usr/local/lib/k3mesh
    ExecStart=/usr/bin/env python3 -B -u -m node.tunnel_watch k3mesh
    Restart=always
    RestartSec=1

    [Install]
    WantedBy=wg-quick@k3mesh.service
  /etc/systemd/system/k3s-agent.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3s agent, managed by k3mesh
    Wants=network-online.target k3mesh-firewall.service wg-quick@k3mesh.service
    After=network-online.target k3mesh-firewall.service wg-quick@k3mesh.service
    # flannel's device dies with the tunnel, and only a restart of k3s brings it back.
    PartOf=wg-quick@k3mesh.service
    StartLimitIntervalSec=0

    [Service]
    Type=notify
    EnvironmentFile=-/etc/default/%N
    ExecStartPre=-/sbin/modprobe br_netfilter
    ExecStartPre=-/sbin/modprobe overlay
    ExecStart=/usr/local/bin/k3s agent
    KillMode=process
    Delegate=yes
    Restart=always
    RestartSec=5s
    TimeoutStartSec=0
    LimitNOFILE=1048576
    LimitNPROC=infinity
    LimitCORE=infinity
    TasksMax=infinity

    [Install]
    WantedBy=multi-user.target wg-quick@k3mesh.service
  /etc/wireguard/k3mesh.conf: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Interface]
    PrivateKey = @PRIVATE_KEY@
    Address = 10.44.3.124/16
    ListenPort = 51820
    MTU = 1420
    Table = off

    # lb-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_lb-1@
    AllowedIPs = 10.44.31.166/32
    Endpoint = 192.0.2.11:51820

    # lb-2
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_lb-2@
    AllowedIPs = 10.44.31.167/32
    Endpoint = 192.0.2.12:51820

    # server-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-1@
    AllowedIPs = 10.44.6.235/32
    Endpoint = 192.0.2.21:51820

    # server-2
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-2@
    AllowedIPs = 10.44.6.236/32
    Endpoint = 192.0.2.22:51820

    # server-3
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-3@
    AllowedIPs = 10.44.6.237/32
    Endpoint = 192.0.2.23:51820
  /usr/local/lib/k3mesh/node/tunnel_watch.py: |
    (a module of the node program)
lb-1:
  /etc/k3mesh/balancer-watch.json: |
    {
      "socket": "/run/k3mesh/haproxy.sock",
      "backend": "api_ready",
      "serving_urls": [
        "http://10.44.31.166:10405/serving",
        "http://10.44.31.167:10405/serving"
      ],
      "link": "k3mesh",
      "unfit_flag": "/run/k3mesh/balancer-unfit",
      "holder_address": "192.0.2.100"
    }
  /etc/k3mesh/firewall.nft: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    table inet k3mesh
    delete table inet k3mesh

    table inet k3mesh {
        # Before destination NAT, which would carry NodePorts past an input chain.
        chain arriving {
            type filter hook prerouting priority mangle; policy accept;
            iifname { "lo", "k3mesh" } accept
            ct direction reply accept
            ip daddr { 10.44.0.0/16, 10.42.0.0/16, 10.43.0.0/16 } drop
            fib daddr type local jump to_this_host
        }

        chain to_this_host {
            tcp dport 22 accept
            udp dport 51820 accept
            tcp dport 6443 ip saddr { 192.0.2.21/32, 192.0.2.22/31, 192.0.2.31/32, 198.51.100.0/25 } accept
            tcp dport 6443 drop
        }

        chain passing {
            type filter hook forward priority filter; policy accept;
            iifname "k3mesh" oifname != "k3mesh" drop
        }
    }
  /etc/k3mesh/haproxy.cfg: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    global
        user haproxy
        group haproxy
        log /dev/log daemon notice warning
        stats socket /run/k3mesh/haproxy.sock mode 600 level admin expose-fd listeners

    defaults
        mode tcp
        log global
        option tcpka
        # Ends a silent session with a dead host, which after a reload no check does.
        srvtcpka-idle 15s
        srvtcpka-intvl 5s
        srvtcpka-cnt 6
        # It also bounds a check's TLS handshake, and a busy server that fails its check loses its sessions.
        timeout connect 2s
        # Watches, exec and agents' tunnels are silent for long.
        timeout client 4h
        timeout server 4h
        timeout client-fin 30s
        retries 4
        option redispatch 1
        # Never by source: a joining server could be pinned to itself.
        balance roundrobin

    frontend api
        bind 0.0.0.0:6443
        use_backend api_prompt if { nbsrv(api_pulse) gt 0 } { nbsrv(api_prompt) gt 0 }
        use_backend api_ready if { nbsrv(api_ready) gt 0 }
        default_backend api_any

    # Only this check ends sessions.
    backend api_ready
        option httpchk
        http-check send meth GET uri /readyz?exclude=etcd&exclude=etcd-readiness ver HTTP/1.1 hdr Host localhost
        http-check expect status 200
        timeout check 3s
        default-server check check-ssl verify none rise 1 inter 2s fastinter 500ms downinter 500ms fall 3
        default-server observe layer4 error-limit 3 on-error mark-down on-marked-down shutdown-sessions
        # While one is ready but fails another check, draw lots among those that pass the most.
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-1) } !{ srv_is_up(api_thorough/server-1) }
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-2) } !{ srv_is_up(api_thorough/server-2) }
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-3) } !{ srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m int le 0 } { srv_is_up(api_thorough/server-1) }
        use-server server-2 if { var(txn.lot) -m int le 1 } { srv_is_up(api_thorough/server-2) }
        use-server server-3 if { var(txn.lot) -m int le 2 } { srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-1) }
        use-server server-2 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-2) }
        use-server server-3 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-3) }
        server server-1 10.44.6.235:6443
        server server-2 10.44.6.236:6443
        server server-3 10.44.6.237:6443

    backend api_prompt
        timeout connect 250ms
        retries 8
        default-server on-marked-down shutdown-sessions
        # While one is ready but fails another check, draw lots among those that pass the most.
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-1) } !{ srv_is_up(api_pulse/server-1) } || { srv_is_up(api_ready/server-1) } !{ srv_is_up(api_thorough/server-1) }
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-2) } !{ srv_is_up(api_pulse/server-2) } || { srv_is_up(api_ready/server-2) } !{ srv_is_up(api_thorough/server-2) }
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-3) } !{ srv_is_up(api_pulse/server-3) } || { srv_is_up(api_ready/server-3) } !{ srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m int le 0 } { srv_is_up(api_pulse/server-1) } { srv_is_up(api_thorough/server-1) }
        use-server server-2 if { var(txn.lot) -m int le 1 } { srv_is_up(api_pulse/server-2) } { srv_is_up(api_thorough/server-2) }
        use-server server-3 if { var(txn.lot) -m int le 2 } { srv_is_up(api_pulse/server-3) } { srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-1) } { srv_is_up(api_thorough/server-1) }
        use-server server-2 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-2) } { srv_is_up(api_thorough/server-2) }
        use-server server-3 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-3) } { srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-1) }
        use-server server-2 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-2) }
        use-server server-3 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-1) }
        use-server server-2 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-2) }
        use-server server-3 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-3) }
        server server-1 10.44.6.235:6443 track api_ready/server-1
        server server-2 10.44.6.236:6443 track api_ready/server-2
        server server-3 10.44.6.237:6443 track api_ready/server-3

    # These two only steer new connections.
    backend api_pulse
        option httpchk
        http-check send meth GET uri /readyz?exclude=etcd&exclude=etcd-readiness ver HTTP/1.1 hdr Host localhost
        http-check expect status 200
        timeout check 1000ms
        default-server check check-ssl verify none rise 1 inter 500ms fall 4 fastinter 20ms
        server server-1 10.44.6.235:6443
        server server-2 10.44.6.236:6443
        server server-3 10.44.6.237:6443

    backend api_thorough
        option httpchk
        http-check send meth GET uri /readyz ver HTTP/1.1 hdr Host localhost
        http-check expect status 200
        timeout check 5s
        default-server check check-ssl verify none rise 1 inter 4s fastinter 1s downinter 1s fall 3
        server server-1 10.44.6.235:6443
        server server-2 10.44.6.236:6443
        server server-3 10.44.6.237:6443

    # When none is ready: whichever accepts a connection.
    backend api_any
        server server-1 10.44.6.235:6443
        server server-2 10.44.6.236:6443
        server server-3 10.44.6.237:6443

    frontend http
        bind 0.0.0.0:80
        maxconn 10000
        use_backend http_prompt if { nbsrv(http_prompt) gt 0 }
        default_backend http_ready

    # One that fails a check may be finishing its requests, so its sessions are left alone.
    # It rises slowly, since an ingress listens a moment before it knows its routes.
    backend http_ready
        default-server send-proxy-v2
        option httpchk
        http-check send meth GET uri /ping ver HTTP/1.1 hdr Host localhost
        http-check expect status 200
        default-server port 10280
        timeout check 3s
        default-server check inter 2s fastinter 700ms downinter 1s fall 3 rise 4
        server agent-1 10.44.3.124:80

    backend http_prompt
        timeout connect 250ms
        retries 8
        default-server send-proxy-v2
        option httpchk
        http-check send meth GET uri /ping ver HTTP/1.1 hdr Host localhost
        http-check expect status 200
        default-server port 10280
        timeout check 400ms
        default-server check inter 500ms fall 4 fastinter 100ms rise 25
        server agent-1 10.44.3.124:80

    frontend https
        bind 0.0.0.0:443
        maxconn 10000
        use_backend https_prompt if { nbsrv(https_prompt) gt 0 }
        default_backend https_ready

    # One that fails a check may be finishing its requests, so its sessions are left alone.
    # It rises slowly, since an ingress listens a moment before it knows its routes.
    backend https_ready
        default-server send-proxy-v2
        server agent-1 10.44.3.124:443 track http_ready/agent-1

    backend https_prompt
        timeout connect 250ms
        retries 8
        default-server send-proxy-v2
        server agent-1 10.44.3.124:443 track http_prompt/agent-1

    frontend k3mesh_metrics
        mode http
        timeout client 30s
        # Only this host's own address gets traffic. It need not exist yet when HAProxy starts.
        bind 10.44.31.166:10405 transparent
        bind 10.44.31.167:10405 transparent
        monitor-uri /serving
        monitor fail if { nbsrv(api_ready) eq 0 }
        http-request use-service prometheus-exporter if { path /metrics }
  /etc/k3mesh/keepalived.conf: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    global_defs {
        vrrp_version 3
        # Time to hear a holder that is already there.
        vrrp_startup_delay 2
        # A busy holder must not be late with its adverts.
        vrrp_priority -20
    }

    track_file haproxy_down {
        file /run/k3mesh/haproxy-down
        weight 0
        init_file 1
    }

    track_file unfit {
        file /run/k3mesh/balancer-unfit
        weight 0
        init_file 0
    }

    vrrp_instance k3mesh {
        state BACKUP
        nopreempt
        # The same for all. The higher it is, the sooner after three silent adverts a standby takes over.
        priority 200
        interface eth0
        virtual_router_id 40
        unicast_src_ip 192.0.2.11
        unicast_peer {
            192.0.2.12
        }
        use_vmac
        vmac_xmit_base
        advert_int 0.09
        garp_master_refresh 10
        virtual_ipaddress {
            192.0.2.100/32
        }
        track_file {
            haproxy_down
            unfit
        }
    }
  /etc/systemd/system/k3mesh-balancer-watch.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: watch HAProxy and the floating address
    After=network-online.target k3mesh-haproxy.service
    StartLimitIntervalSec=0

    [Service]
    RuntimeDirectory=k3mesh
    RuntimeDirectoryPreserve=yes
    Environment=PYTHONPATH=/usr/local/lib/k3mesh
    ExecStart=/usr/bin/env python3 -B -u -m node.balancer_watch /etc/k3mesh/balancer-watch.json
    Restart=always
    RestartSec=1

    [Install]
    WantedBy=multi-user.target
  /etc/systemd/system/k3mesh-firewall.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: host firewall
    DefaultDependencies=no
    After=local-fs.target nftables.service
    Before=network-pre.target
    Wants=network-pre.target
    PartOf=nftables.service
    ReloadPropagatedFrom=nftables.service

    [Service]
    Type=oneshot
    RemainAfterExit=yes
    ExecStart=/usr/sbin/nft -f /etc/k3mesh/firewall.nft
    ExecReload=/usr/sbin/nft -f /etc/k3mesh/firewall.nft

    [Install]
    WantedBy=multi-user.target nftables.service
  /etc/systemd/system/k3mesh-haproxy.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: HAProxy
    After=network.target k3mesh-firewall.service
    Wants=k3mesh-firewall.service
    StartLimitIntervalSec=0

    [Service]
    Type=notify
    RuntimeDirectory=k3mesh
    RuntimeDirectoryPreserve=yes
    ExecStart=/usr/sbin/haproxy -Ws -f /etc/k3mesh/haproxy.cfg
    ExecReload=/bin/kill -USR2 $MAINPID
    # keepalived watches this file, and gives the address up the moment HAProxy ends.
    ExecStartPost=/bin/sh -c 'echo 0 > /run/k3mesh/haproxy-down'
    ExecStopPost=/bin/sh -c 'echo 1 > /run/k3mesh/haproxy-down'
    KillMode=mixed
    SuccessExitStatus=143
    Restart=always

    [Install]
    WantedBy=multi-user.target
  /etc/systemd/system/k3mesh-keepalived.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: keepalived on eth0 with a virtual MAC
    After=network-online.target k3mesh-haproxy.service
    Wants=network-online.target
    PartOf=
    StartLimitIntervalSec=0

    [Service]
    RuntimeDirectory=k3mesh
    RuntimeDirectoryPreserve=yes
    ExecStart=/usr/sbin/keepalived --dont-fork --vrrp -f /etc/k3mesh/keepalived.conf -p /run/k3mesh/keepalived.pid -r /run/k3mesh/vrrp.pid
    ExecReload=/bin/kill -HUP $MAINPID
    Restart=always
    RestartSec=1

    [Install]
    WantedBy=multi-user.target
  /etc/systemd/system/k3mesh-tunnel-watch.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: revive the tunnel and its handshakes
    After=wg-quick@k3mesh.service
    PartOf=wg-quick@k3mesh.service
    StartLimitIntervalSec=0

    [Service]
    # For relaying. Not in wg-quick's PostUp, which Ubuntu's AppArmor profile forbids to write there.
    ExecStartPre=-/bin/sh -c 'echo 1 > /proc/sys/net/ipv4/conf/k3mesh/forwarding'
    Environment=PYTHONPATH=/usr/local/lib/k3mesh
    ExecStart=/usr/bin/env python3 -B -u -m node.tunnel_watch k3mesh
    Restart=always
    RestartSec=1

    [Install]
    WantedBy=wg-quick@k3mesh.service
  /etc/wireguard/k3mesh.conf: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Interface]
    PrivateKey = @PRIVATE_KEY@
    Address = 10.44.31.166/16
    ListenPort = 51820
    MTU = 1420
    Table = off

    # agent-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_agent-1@
    AllowedIPs = 10.44.3.124/32
    Endpoint = 192.0.2.31:51820

    # lb-2
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_lb-2@
    AllowedIPs = 10.44.31.167/32
    Endpoint = 192.0.2.12:51820

    # server-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-1@
    AllowedIPs = 10.44.6.235/32
    Endpoint = 192.0.2.21:51820

    # server-2
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-2@
    AllowedIPs = 10.44.6.236/32
    Endpoint = 192.0.2.22:51820

    # server-3
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-3@
    AllowedIPs = 10.44.6.237/32
    Endpoint = 192.0.2.23:51820
  /usr/local/lib/k3mesh/node/balancer_watch.py: |
    (a module of the node program)
  /usr/local/lib/k3mesh/node/floating_ip.py: |
    (a module of the node program)
  /usr/local/lib/k3mesh/node/holder.py: |
    (a module of the node program)
  /usr/local/lib/k3mesh/node/tunnel_watch.py: |
    (a module of the node program)
lb-2:
  /etc/k3mesh/balancer-watch.json: |
    {
      "socket": "/run/k3mesh/haproxy.sock",
      "backend": "api_ready",
      "serving_urls": [
        "http://10.44.31.166:10405/serving",
        "http://10.44.31.167:10405/serving"
      ],
      "link": "k3mesh",
      "unfit_flag": "/run/k3mesh/balancer-unfit",
      "holder_address": "192.0.2.100"
    }
  /etc/k3mesh/firewall.nft: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    table inet k3mesh
    delete table inet k3mesh

    table inet k3mesh {
        # Before destination NAT, which would carry NodePorts past an input chain.
        chain arriving {
            type filter hook prerouting priority mangle; policy accept;
            iifname { "lo", "k3mesh" } accept
            ct direction reply accept
            ip daddr { 10.44.0.0/16, 10.42.0.0/16, 10.43.0.0/16 } drop
            fib daddr type local jump to_this_host
        }

        chain to_this_host {
            tcp dport 22 accept
            udp dport 51820 accept
            tcp dport 6443 ip saddr { 192.0.2.21/32, 192.0.2.22/31, 192.0.2.31/32, 198.51.100.0/25 } accept
            tcp dport 6443 drop
        }

        chain passing {
            type filter hook forward priority filter; policy accept;
            iifname "k3mesh" oifname != "k3mesh" drop
        }
    }
  /etc/k3mesh/haproxy.cfg: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    global
        user haproxy
        group haproxy
        log /dev/log daemon notice warning
        stats socket /run/k3mesh/haproxy.sock mode 600 level admin expose-fd listeners

    defaults
        mode tcp
        log global
        option tcpka
        # Ends a silent session with a dead host, which after a reload no check does.
        srvtcpka-idle 15s
        srvtcpka-intvl 5s
        srvtcpka-cnt 6
        # It also bounds a check's TLS handshake, and a busy server that fails its check loses its sessions.
        timeout connect 2s
        # Watches, exec and agents' tunnels are silent for long.
        timeout client 4h
        timeout server 4h
        timeout client-fin 30s
        retries 4
        option redispatch 1
        # Never by source: a joining server could be pinned to itself.
        balance roundrobin

    frontend api
        bind 0.0.0.0:6443
        use_backend api_prompt if { nbsrv(api_pulse) gt 0 } { nbsrv(api_prompt) gt 0 }
        use_backend api_ready if { nbsrv(api_ready) gt 0 }
        default_backend api_any

    # Only this check ends sessions.
    backend api_ready
        option httpchk
        http-check send meth GET uri /readyz?exclude=etcd&exclude=etcd-readiness ver HTTP/1.1 hdr Host localhost
        http-check expect status 200
        timeout check 3s
        default-server check check-ssl verify none rise 1 inter 2s fastinter 500ms downinter 500ms fall 3
        default-server observe layer4 error-limit 3 on-error mark-down on-marked-down shutdown-sessions
        # While one is ready but fails another check, draw lots among those that pass the most.
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-1) } !{ srv_is_up(api_thorough/server-1) }
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-2) } !{ srv_is_up(api_thorough/server-2) }
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-3) } !{ srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m int le 0 } { srv_is_up(api_thorough/server-1) }
        use-server server-2 if { var(txn.lot) -m int le 1 } { srv_is_up(api_thorough/server-2) }
        use-server server-3 if { var(txn.lot) -m int le 2 } { srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-1) }
        use-server server-2 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-2) }
        use-server server-3 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-3) }
        server server-1 10.44.6.235:6443
        server server-2 10.44.6.236:6443
        server server-3 10.44.6.237:6443

    backend api_prompt
        timeout connect 250ms
        retries 8
        default-server on-marked-down shutdown-sessions
        # While one is ready but fails another check, draw lots among those that pass the most.
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-1) } !{ srv_is_up(api_pulse/server-1) } || { srv_is_up(api_ready/server-1) } !{ srv_is_up(api_thorough/server-1) }
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-2) } !{ srv_is_up(api_pulse/server-2) } || { srv_is_up(api_ready/server-2) } !{ srv_is_up(api_thorough/server-2) }
        tcp-request content set-var(txn.lot) rand(3) if { srv_is_up(api_ready/server-3) } !{ srv_is_up(api_pulse/server-3) } || { srv_is_up(api_ready/server-3) } !{ srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m int le 0 } { srv_is_up(api_pulse/server-1) } { srv_is_up(api_thorough/server-1) }
        use-server server-2 if { var(txn.lot) -m int le 1 } { srv_is_up(api_pulse/server-2) } { srv_is_up(api_thorough/server-2) }
        use-server server-3 if { var(txn.lot) -m int le 2 } { srv_is_up(api_pulse/server-3) } { srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-1) } { srv_is_up(api_thorough/server-1) }
        use-server server-2 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-2) } { srv_is_up(api_thorough/server-2) }
        use-server server-3 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-3) } { srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-1) }
        use-server server-2 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-2) }
        use-server server-3 if { var(txn.lot) -m found } { srv_is_up(api_thorough/server-3) }
        use-server server-1 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-1) }
        use-server server-2 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-2) }
        use-server server-3 if { var(txn.lot) -m found } { srv_is_up(api_pulse/server-3) }
        server server-1 10.44.6.235:6443 track api_ready/server-1
        server server-2 10.44.6.236:6443 track api_ready/server-2
        server server-3 10.44.6.237:6443 track api_ready/server-3

    # These two only steer new connections.
    backend api_pulse
        option httpchk
        http-check send meth GET uri /readyz?exclude=etcd&exclude=etcd-readiness ver HTTP/1.1 hdr Host localhost
        http-check expect status 200
        timeout check 1000ms
        default-server check check-ssl verify none rise 1 inter 500ms fall 4 fastinter 20ms
        server server-1 10.44.6.235:6443
        server server-2 10.44.6.236:6443
        server server-3 10.44.6.237:6443

    backend api_thorough
        option httpchk
        http-check send meth GET uri /readyz ver HTTP/1.1 hdr Host localhost
        http-check expect status 200
        timeout check 5s
        default-server check check-ssl verify none rise 1 inter 4s fastinter 1s downinter 1s fall 3
        server server-1 10.44.6.235:6443
        server server-2 10.44.6.236:6443
        server server-3 10.44.6.237:6443

    # When none is ready: whichever accepts a connection.
    backend api_any
        server server-1 10.44.6.235:6443
        server server-2 10.44.6.236:6443
        server server-3 10.44.6.237:6443

    frontend http
        bind 0.0.0.0:80
        maxconn 10000
        use_backend http_prompt if { nbsrv(http_prompt) gt 0 }
        default_backend http_ready

    # One that fails a check may be finishing its requests, so its sessions are left alone.
    # It rises slowly, since an ingress listens a moment before it knows its routes.
    backend http_ready
        default-server send-proxy-v2
        option httpchk
        http-check send meth GET uri /ping ver HTTP/1.1 hdr Host localhost
        http-check expect status 200
        default-server port 10280
        timeout check 3s
        default-server check inter 2s fastinter 700ms downinter 1s fall 3 rise 4
        server agent-1 10.44.3.124:80

    backend http_prompt
        timeout connect 250ms
        retries 8
        default-server send-proxy-v2
        option httpchk
        http-check send meth GET uri /ping ver HTTP/1.1 hdr Host localhost
        http-check expect status 200
        default-server port 10280
        timeout check 400ms
        default-server check inter 500ms fall 4 fastinter 100ms rise 25
        server agent-1 10.44.3.124:80

    frontend https
        bind 0.0.0.0:443
        maxconn 10000
        use_backend https_prompt if { nbsrv(https_prompt) gt 0 }
        default_backend https_ready

    # One that fails a check may be finishing its requests, so its sessions are left alone.
    # It rises slowly, since an ingress listens a moment before it knows its routes.
    backend https_ready
        default-server send-proxy-v2
        server agent-1 10.44.3.124:443 track http_ready/agent-1

    backend https_prompt
        timeout connect 250ms
        retries 8
        default-server send-proxy-v2
        server agent-1 10.44.3.124:443 track http_prompt/agent-1

    frontend k3mesh_metrics
        mode http
        timeout client 30s
        # Only this host's own address gets traffic. It need not exist yet when HAProxy starts.
        bind 10.44.31.166:10405 transparent
        bind 10.44.31.167:10405 transparent
        monitor-uri /serving
        monitor fail if { nbsrv(api_ready) eq 0 }
        http-request use-service prometheus-exporter if { path /metrics }
  /etc/k3mesh/keepalived.conf: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    global_defs {
        vrrp_version 3
        # Time to hear a holder that is already there.
        vrrp_startup_delay 2
        # A busy holder must not be late with its adverts.
        vrrp_priority -20
    }

    track_file haproxy_down {
        file /run/k3mesh/haproxy-down
        weight 0
        init_file 1
    }

    track_file unfit {
        file /run/k3mesh/balancer-unfit
        weight 0
        init_file 0
    }

    vrrp_instance k3mesh {
        state BACKUP
        nopreempt
        # The same for all. The higher it is, the sooner after three silent adverts a standby takes over.
        priority 200
        interface eth0
        virtual_router_id 40
        unicast_src_ip 192.0.2.12
        unicast_peer {
            192.0.2.11
        }
        use_vmac
        vmac_xmit_base
        advert_int 0.09
        garp_master_refresh 10
        virtual_ipaddress {
            192.0.2.100/32
        }
        track_file {
            haproxy_down
            unfit
        }
    }
  /etc/systemd/system/k3mesh-balancer-watch.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: watch HAProxy and the floating address
    After=network-online.target k3mesh-haproxy.service
    StartLimitIntervalSec=0

    [Service]
    RuntimeDirectory=k3mesh
    RuntimeDirectoryPreserve=yes
    Environment=PYTHONPATH=/usr/local/lib/k3mesh
    ExecStart=/usr/bin/env python3 -B -u -m node.balancer_watch /etc/k3mesh/balancer-watch.json
    Restart=always
    RestartSec=1

    [Install]
    WantedBy=multi-user.target
  /etc/systemd/system/k3mesh-firewall.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: host firewall
    DefaultDependencies=no
    After=local-fs.target nftables.service
    Before=network-pre.target
    Wants=network-pre.target
    PartOf=nftables.service
    ReloadPropagatedFrom=nftables.service

    [Service]
    Type=oneshot
    RemainAfterExit=yes
    ExecStart=/usr/sbin/nft -f /etc/k3mesh/firewall.nft
    ExecReload=/usr/sbin/nft -f /etc/k3mesh/firewall.nft

    [Install]
    WantedBy=multi-user.target nftables.service
  /etc/systemd/system/k3mesh-haproxy.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: HAProxy
    After=network.target k3mesh-firewall.service
    Wants=k3mesh-firewall.service
    StartLimitIntervalSec=0

    [Service]
    Type=notify
    RuntimeDirectory=k3mesh
    RuntimeDirectoryPreserve=yes
    ExecStart=/usr/sbin/haproxy -Ws -f /etc/k3mesh/haproxy.cfg
    ExecReload=/bin/kill -USR2 $MAINPID
    # keepalived watches this file, and gives the address up the moment HAProxy ends.
    ExecStartPost=/bin/sh -c 'echo 0 > /run/k3mesh/haproxy-down'
    ExecStopPost=/bin/sh -c 'echo 1 > /run/k3mesh/haproxy-down'
    KillMode=mixed
    SuccessExitStatus=143
    Restart=always

    [Install]
    WantedBy=multi-user.target
  /etc/systemd/system/k3mesh-keepalived.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: keepalived on eth0 with a virtual MAC
    After=network-online.target k3mesh-haproxy.service
    Wants=network-online.target
    PartOf=
    StartLimitIntervalSec=0

    [Service]
    RuntimeDirectory=k3mesh
    RuntimeDirectoryPreserve=yes
    ExecStart=/usr/sbin/keepalived --dont-fork --vrrp -f /etc/k3mesh/keepalived.conf -p /run/k3mesh/keepalived.pid -r /run/k3mesh/vrrp.pid
    ExecReload=/bin/kill -HUP $MAINPID
    Restart=always
    RestartSec=1

    [Install]
    WantedBy=multi-user.target
  /etc/systemd/system/k3mesh-tunnel-watch.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: revive the tunnel and its handshakes
    After=wg-quick@k3mesh.service
    PartOf=wg-quick@k3mesh.service
    StartLimitIntervalSec=0

    [Service]
    # For relaying. Not in wg-quick's PostUp, which Ubuntu's AppArmor profile forbids to write there.
    ExecStartPre=-/bin/sh -c 'echo 1 > /proc/sys/net/ipv4/conf/k3mesh/forwarding'
    Environment=PYTHONPATH=/usr/local/lib/k3mesh
    ExecStart=/usr/bin/env python3 -B -u -m node.tunnel_watch k3mesh
    Restart=always
    RestartSec=1

    [Install]
    WantedBy=wg-quick@k3mesh.service
  /etc/wireguard/k3mesh.conf: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Interface]
    PrivateKey = @PRIVATE_KEY@
    Address = 10.44.31.167/16
    ListenPort = 51820
    MTU = 1420
    Table = off

    # agent-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_agent-1@
    AllowedIPs = 10.44.3.124/32
    Endpoint = 192.0.2.31:51820

    # lb-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_lb-1@
    AllowedIPs = 10.44.31.166/32
    Endpoint = 192.0.2.11:51820

    # server-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-1@
    AllowedIPs = 10.44.6.235/32
    Endpoint = 192.0.2.21:51820

    # server-2
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-2@
    AllowedIPs = 10.44.6.236/32
    Endpoint = 192.0.2.22:51820

    # server-3
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-3@
    AllowedIPs = 10.44.6.237/32
    Endpoint = 192.0.2.23:51820
  /usr/local/lib/k3mesh/node/balancer_watch.py: |
    (a module of the node program)
  /usr/local/lib/k3mesh/node/floating_ip.py: |
    (a module of the node program)
  /usr/local/lib/k3mesh/node/holder.py: |
    (a module of the node program)
  /usr/local/lib/k3mesh/node/tunnel_watch.py: |
    (a module of the node program)
server-1:
  /etc/k3mesh/firewall.nft: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    table inet k3mesh
    delete table inet k3mesh

    table inet k3mesh {
        # Before destination NAT, which would carry NodePorts past an input chain.
        chain arriving {
            type filter hook prerouting priority mangle; policy accept;
            iifname { "lo", "k3mesh", "cni0", "flannel.1" } accept
            ct direction reply accept
            ip daddr { 10.44.0.0/16, 10.42.0.0/16, 10.43.0.0/16 } drop
            fib daddr type local jump to_this_host
        }

        chain to_this_host {
            tcp dport 22 accept
            udp dport 51820 accept
            tcp dport 6443 ip saddr { 198.51.100.0/25 } accept
            tcp dport 6443 drop
            tcp dport 2379-2382 drop
            tcp dport 10248-10250 drop
            tcp dport 10256-10259 drop
            tcp dport 30000-32767 drop
            udp dport 8472 drop
            udp dport 30000-32767 drop
        }

        chain passing {
            type filter hook forward priority filter; policy accept;
        }
    }
  /etc/rancher/k3s/config.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    advertise-address: "10.44.6.235"
    cluster-cidr: ["10.42.0.0/16"]
    disable: ["servicelb"]
    etcd-snapshot-retention: 5
    etcd-snapshot-schedule-cron: "0 */12 * * *"
    flannel-iface: "k3mesh"
    kube-apiserver-arg: ["authentication-config=/etc/rancher/k3s/k3mesh-authentication.yaml"]
    node-ip: ["10.44.6.235"]
    node-name: "server-1"
    secrets-encryption: true
    service-cidr: ["10.43.0.0/16"]
    tls-san: ["192.0.2.100", "k8s.example.com", "10.44.31.166", "10.44.31.167"]
    agent-token: "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
    # flannel takes its MTU from the mesh (1420) when k3s starts.
  /etc/rancher/k3s/config.yaml.d/50-k3mesh-join.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    server: "https://192.0.2.100:6443"
    token: "K10cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc::server:ssssssssssssssssssssssssssssssssssssssssssssssssssssssssssssssss"
  /etc/rancher/k3s/k3mesh-authentication.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    apiVersion: apiserver.config.k8s.io/v1
    kind: AuthenticationConfiguration
    anonymous:
      enabled: true
      conditions:
        - path: /readyz
  /etc/systemd/system/k3mesh-firewall.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: host firewall
    DefaultDependencies=no
    After=local-fs.target nftables.service
    Before=network-pre.target
    Wants=network-pre.target
    PartOf=nftables.service
    ReloadPropagatedFrom=nftables.service

    [Service]
    Type=oneshot
    RemainAfterExit=yes
    ExecStart=/usr/sbin/nft -f /etc/k3mesh/firewall.nft
    ExecReload=/usr/sbin/nft -f /etc/k3mesh/firewall.nft

    [Install]
    WantedBy=multi-user.target nftables.service
  /etc/systemd/system/k3mesh-tunnel-watch.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: revive the tunnel and its handshakes
    After=wg-quick@k3mesh.service
    PartOf=wg-quick@k3mesh.service
    StartLimitIntervalSec=0

    [Service]
    # For relaying. Not in wg-quick's PostUp, which Ubuntu's AppArmor profile forbids to write there.
    ExecStartPre=-/bin/sh -c 'echo 1 > /proc/sys/net/ipv4/conf/k3mesh/forwarding'
    Environment=PYTHONPATH=/usr/local/lib/k3mesh
    ExecStart=/usr/bin/env python3 -B -u -m node.tunnel_watch k3mesh
    Restart=always
    RestartSec=1

    [Install]
    WantedBy=wg-quick@k3mesh.service
  /etc/systemd/system/k3s.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3s server, managed by k3mesh
    Wants=network-online.target k3mesh-firewall.service wg-quick@k3mesh.service
    After=network-online.target k3mesh-firewall.service wg-quick@k3mesh.service
    # flannel's device dies with the tunnel, and only a restart of k3s brings it back.
    PartOf=wg-quick@k3mesh.service
    StartLimitIntervalSec=0

    [Service]
    Type=notify
    # A removed etcd member would set its data aside and join again.
    ExecCondition=/usr/bin/test ! -e /var/lib/rancher/k3s/server/db/etcd/tombstone
    # With no data and nobody to join, k3s would start a cluster of its own on SQLite.
    ExecCondition=/bin/sh -c 'test -d /var/lib/rancher/k3s/server/db/etcd/member/wal || grep -qE "^(server|cluster-init):" /etc/rancher/k3s/config.yaml.d/50-k3mesh-join.yaml'
    EnvironmentFile=-/etc/default/%N
    ExecStartPre=-/sbin/modprobe br_netfilter
    ExecStartPre=-/sbin/modprobe overlay
    ExecStart=/usr/local/bin/k3s server
    KillMode=process
    Delegate=yes
    Restart=always
    RestartSec=5s
    TimeoutStartSec=0
    LimitNOFILE=1048576
    LimitNPROC=infinity
    LimitCORE=infinity
    TasksMax=infinity

    [Install]
    WantedBy=multi-user.target wg-quick@k3mesh.service
  /etc/wireguard/k3mesh.conf: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Interface]
    PrivateKey = @PRIVATE_KEY@
    Address = 10.44.6.235/16
    ListenPort = 51820
    MTU = 1420
    Table = off

    # agent-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_agent-1@
    AllowedIPs = 10.44.3.124/32
    Endpoint = 192.0.2.31:51820

    # lb-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_lb-1@
    AllowedIPs = 10.44.31.166/32
    Endpoint = 192.0.2.11:51820

    # lb-2
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_lb-2@
    AllowedIPs = 10.44.31.167/32
    Endpoint = 192.0.2.12:51820

    # server-2
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-2@
    AllowedIPs = 10.44.6.236/32
    Endpoint = 192.0.2.22:51820

    # server-3
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-3@
    AllowedIPs = 10.44.6.237/32
    Endpoint = 192.0.2.23:51820
  /usr/local/lib/k3mesh/node/tunnel_watch.py: |
    (a module of the node program)
server-2:
  /etc/k3mesh/firewall.nft: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    table inet k3mesh
    delete table inet k3mesh

    table inet k3mesh {
        # Before destination NAT, which would carry NodePorts past an input chain.
        chain arriving {
            type filter hook prerouting priority mangle; policy accept;
            iifname { "lo", "k3mesh", "cni0", "flannel.1" } accept
            ct direction reply accept
            ip daddr { 10.44.0.0/16, 10.42.0.0/16, 10.43.0.0/16 } drop
            fib daddr type local jump to_this_host
        }

        chain to_this_host {
            tcp dport 22 accept
            udp dport 51820 accept
            tcp dport 6443 ip saddr { 198.51.100.0/25 } accept
            tcp dport 6443 drop
            tcp dport 2379-2382 drop
            tcp dport 10248-10250 drop
            tcp dport 10256-10259 drop
            tcp dport 30000-32767 drop
            udp dport 8472 drop
            udp dport 30000-32767 drop
        }

        chain passing {
            type filter hook forward priority filter; policy accept;
        }
    }
  /etc/rancher/k3s/config.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    advertise-address: "10.44.6.236"
    cluster-cidr: ["10.42.0.0/16"]
    disable: ["servicelb"]
    etcd-snapshot-retention: 5
    etcd-snapshot-schedule-cron: "0 */12 * * *"
    flannel-iface: "k3mesh"
    kube-apiserver-arg: ["authentication-config=/etc/rancher/k3s/k3mesh-authentication.yaml"]
    node-ip: ["10.44.6.236"]
    node-name: "server-2"
    secrets-encryption: true
    service-cidr: ["10.43.0.0/16"]
    tls-san: ["192.0.2.100", "k8s.example.com", "10.44.31.166", "10.44.31.167"]
    agent-token: "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
    # flannel takes its MTU from the mesh (1420) when k3s starts.
  /etc/rancher/k3s/config.yaml.d/50-k3mesh-join.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    server: "https://192.0.2.100:6443"
    token: "K10cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc::server:ssssssssssssssssssssssssssssssssssssssssssssssssssssssssssssssss"
  /etc/rancher/k3s/k3mesh-authentication.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    apiVersion: apiserver.config.k8s.io/v1
    kind: AuthenticationConfiguration
    anonymous:
      enabled: true
      conditions:
        - path: /readyz
  /etc/systemd/system/k3mesh-firewall.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: host firewall
    DefaultDependencies=no
    After=local-fs.target nftables.service
    Before=network-pre.target
    Wants=network-pre.target
    PartOf=nftables.service
    ReloadPropagatedFrom=nftables.service

    [Service]
    Type=oneshot
    RemainAfterExit=yes
    ExecStart=/usr/sbin/nft -f /etc/k3mesh/firewall.nft
    ExecReload=/usr/sbin/nft -f /etc/k3mesh/firewall.nft

    [Install]
    WantedBy=multi-user.target nftables.service
  /etc/systemd/system/k3mesh-tunnel-watch.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: revive the tunnel and its handshakes
    After=wg-quick@k3mesh.service
    PartOf=wg-quick@k3mesh.service
    StartLimitIntervalSec=0

    [Service]
    # For relaying. Not in wg-quick's PostUp, which Ubuntu's AppArmor profile forbids to write there.
    ExecStartPre=-/bin/sh -c 'echo 1 > /proc/sys/net/ipv4/conf/k3mesh/forwarding'
    Environment=PYTHONPATH=/usr/local/lib/k3mesh
    ExecStart=/usr/bin/env python3 -B -u -m node.tunnel_watch k3mesh
    Restart=always
    RestartSec=1

    [Install]
    WantedBy=wg-quick@k3mesh.service
  /etc/systemd/system/k3s.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3s server, managed by k3mesh
    Wants=network-online.target k3mesh-firewall.service wg-quick@k3mesh.service
    After=network-online.target k3mesh-firewall.service wg-quick@k3mesh.service
    # flannel's device dies with the tunnel, and only a restart of k3s brings it back.
    PartOf=wg-quick@k3mesh.service
    StartLimitIntervalSec=0

    [Service]
    Type=notify
    # A removed etcd member would set its data aside and join again.
    ExecCondition=/usr/bin/test ! -e /var/lib/rancher/k3s/server/db/etcd/tombstone
    # With no data and nobody to join, k3s would start a cluster of its own on SQLite.
    ExecCondition=/bin/sh -c 'test -d /var/lib/rancher/k3s/server/db/etcd/member/wal || grep -qE "^(server|cluster-init):" /etc/rancher/k3s/config.yaml.d/50-k3mesh-join.yaml'
    EnvironmentFile=-/etc/default/%N
    ExecStartPre=-/sbin/modprobe br_netfilter
    ExecStartPre=-/sbin/modprobe overlay
    ExecStart=/usr/local/bin/k3s server
    KillMode=process
    Delegate=yes
    Restart=always
    RestartSec=5s
    TimeoutStartSec=0
    LimitNOFILE=1048576
    LimitNPROC=infinity
    LimitCORE=infinity
    TasksMax=infinity

    [Install]
    WantedBy=multi-user.target wg-quick@k3mesh.service
  /etc/wireguard/k3mesh.conf: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Interface]
    PrivateKey = @PRIVATE_KEY@
    Address = 10.44.6.236/16
    ListenPort = 51820
    MTU = 1420
    Table = off

    # agent-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_agent-1@
    AllowedIPs = 10.44.3.124/32
    Endpoint = 192.0.2.31:51820

    # lb-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_lb-1@
    AllowedIPs = 10.44.31.166/32
    Endpoint = 192.0.2.11:51820

    # lb-2
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_lb-2@
    AllowedIPs = 10.44.31.167/32
    Endpoint = 192.0.2.12:51820

    # server-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-1@
    AllowedIPs = 10.44.6.235/32
    Endpoint = 192.0.2.21:51820

    # server-3
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-3@
    AllowedIPs = 10.44.6.237/32
    Endpoint = 192.0.2.23:51820
  /usr/local/lib/k3mesh/node/tunnel_watch.py: |
    (a module of the node program)
server-3:
  /etc/k3mesh/firewall.nft: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    table inet k3mesh
    delete table inet k3mesh

    table inet k3mesh {
        # Before destination NAT, which would carry NodePorts past an input chain.
        chain arriving {
            type filter hook prerouting priority mangle; policy accept;
            iifname { "lo", "k3mesh", "cni0", "flannel.1" } accept
            ct direction reply accept
            ip daddr { 10.44.0.0/16, 10.42.0.0/16, 10.43.0.0/16 } drop
            fib daddr type local jump to_this_host
        }

        chain to_this_host {
            tcp dport 22 accept
            udp dport 51820 accept
            tcp dport 6443 ip saddr { 198.51.100.0/25 } accept
            tcp dport 6443 drop
            tcp dport 2379-2382 drop
            tcp dport 10248-10250 drop
            tcp dport 10256-10259 drop
            tcp dport 30000-32767 drop
            udp dport 8472 drop
            udp dport 30000-32767 drop
        }

        chain passing {
            type filter hook forward priority filter; policy accept;
        }
    }
  /etc/rancher/k3s/config.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    advertise-address: "10.44.6.237"
    cluster-cidr: ["10.42.0.0/16"]
    disable: ["servicelb"]
    etcd-snapshot-retention: 5
    etcd-snapshot-schedule-cron: "0 */12 * * *"
    flannel-iface: "k3mesh"
    kube-apiserver-arg: ["authentication-config=/etc/rancher/k3s/k3mesh-authentication.yaml"]
    node-ip: ["10.44.6.237"]
    node-name: "server-3"
    secrets-encryption: true
    service-cidr: ["10.43.0.0/16"]
    tls-san: ["192.0.2.100", "k8s.example.com", "10.44.31.166", "10.44.31.167"]
    agent-token: "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
    # flannel takes its MTU from the mesh (1420) when k3s starts.
  /etc/rancher/k3s/config.yaml.d/50-k3mesh-join.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    server: "https://192.0.2.100:6443"
    token: "K10cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc::server:ssssssssssssssssssssssssssssssssssssssssssssssssssssssssssssssss"
  /etc/rancher/k3s/k3mesh-authentication.yaml: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    apiVersion: apiserver.config.k8s.io/v1
    kind: AuthenticationConfiguration
    anonymous:
      enabled: true
      conditions:
        - path: /readyz
  /etc/systemd/system/k3mesh-firewall.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: host firewall
    DefaultDependencies=no
    After=local-fs.target nftables.service
    Before=network-pre.target
    Wants=network-pre.target
    PartOf=nftables.service
    ReloadPropagatedFrom=nftables.service

    [Service]
    Type=oneshot
    RemainAfterExit=yes
    ExecStart=/usr/sbin/nft -f /etc/k3mesh/firewall.nft
    ExecReload=/usr/sbin/nft -f /etc/k3mesh/firewall.nft

    [Install]
    WantedBy=multi-user.target nftables.service
  /etc/systemd/system/k3mesh-tunnel-watch.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3mesh: revive the tunnel and its handshakes
    After=wg-quick@k3mesh.service
    PartOf=wg-quick@k3mesh.service
    StartLimitIntervalSec=0

    [Service]
    # For relaying. Not in wg-quick's PostUp, which Ubuntu's AppArmor profile forbids to write there.
    ExecStartPre=-/bin/sh -c 'echo 1 > /proc/sys/net/ipv4/conf/k3mesh/forwarding'
    Environment=PYTHONPATH=/usr/local/lib/k3mesh
    ExecStart=/usr/bin/env python3 -B -u -m node.tunnel_watch k3mesh
    Restart=always
    RestartSec=1

    [Install]
    WantedBy=wg-quick@k3mesh.service
  /etc/systemd/system/k3s.service: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Unit]
    Description=k3s server, managed by k3mesh
    Wants=network-online.target k3mesh-firewall.service wg-quick@k3mesh.service
    After=network-online.target k3mesh-firewall.service wg-quick@k3mesh.service
    # flannel's device dies with the tunnel, and only a restart of k3s brings it back.
    PartOf=wg-quick@k3mesh.service
    StartLimitIntervalSec=0

    [Service]
    Type=notify
    # A removed etcd member would set its data aside and join again.
    ExecCondition=/usr/bin/test ! -e /var/lib/rancher/k3s/server/db/etcd/tombstone
    # With no data and nobody to join, k3s would start a cluster of its own on SQLite.
    ExecCondition=/bin/sh -c 'test -d /var/lib/rancher/k3s/server/db/etcd/member/wal || grep -qE "^(server|cluster-init):" /etc/rancher/k3s/config.yaml.d/50-k3mesh-join.yaml'
    EnvironmentFile=-/etc/default/%N
    ExecStartPre=-/sbin/modprobe br_netfilter
    ExecStartPre=-/sbin/modprobe overlay
    ExecStart=/usr/local/bin/k3s server
    KillMode=process
    Delegate=yes
    Restart=always
    RestartSec=5s
    TimeoutStartSec=0
    LimitNOFILE=1048576
    LimitNPROC=infinity
    LimitCORE=infinity
    TasksMax=infinity

    [Install]
    WantedBy=multi-user.target wg-quick@k3mesh.service
  /etc/wireguard/k3mesh.conf: |
    # Written by k3mesh. Change the stack file instead: edits here are overwritten.
    [Interface]
    PrivateKey = @PRIVATE_KEY@
    Address = 10.44.6.237/16
    ListenPort = 51820
    MTU = 1420
    Table = off

    # agent-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_agent-1@
    AllowedIPs = 10.44.3.124/32
    Endpoint = 192.0.2.31:51820

    # lb-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_lb-1@
    AllowedIPs = 10.44.31.166/32
    Endpoint = 192.0.2.11:51820

    # lb-2
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_lb-2@
    AllowedIPs = 10.44.31.167/32
    Endpoint = 192.0.2.12:51820

    # server-1
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-1@
    AllowedIPs = 10.44.6.235/32
    Endpoint = 192.0.2.21:51820

    # server-2
    [Peer]
    PublicKey = @PUBLIC_KEY_OF_server-2@
    AllowedIPs = 10.44.6.236/32
    Endpoint = 192.0.2.22:51820
  /usr/local/lib/k3mesh/node/tunnel_watch.py: |
    (a module of the node program)
