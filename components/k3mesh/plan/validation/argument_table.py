"""The arguments of the programs inside k3s with their types, for Kubernetes 1.32 to 1.36 and etcd 3.5 and 3.6.

A `list` is any value that may hold commas. Hidden arguments and newer ones may be missing.
"""

from k3mesh.plan.flag_table import by_name

_EVERY = by_name(
    string="log-json-info-buffer-size log-text-info-buffer-size logging-format",
    bool="log-json-split-stream log-text-split-stream",
    int="v",
    duration="log-flush-frequency",
    list="feature-gates vmodule",
)
_SERVING = by_name(
    string="""
        allow-metric-labels-manifest cert-dir client-ca-file requestheader-client-ca-file
        show-hidden-metrics-for-version tls-cert-file tls-min-version tls-private-key-file
    """,
    bool="contention-profiling disable-http2-serving permit-address-sharing permit-port-sharing profiling",
    int="http2-max-streams-per-connection secure-port",
    duration="""
        authentication-token-webhook-cache-ttl authorization-webhook-cache-authorized-ttl
        authorization-webhook-cache-unauthorized-ttl
    """,
    ip="bind-address",
    list="""
        allow-metric-labels disabled-metrics emulated-version requestheader-allowed-names
        requestheader-extra-headers-prefix requestheader-group-headers requestheader-uid-headers
        requestheader-username-headers tls-cipher-suites tls-sni-cert-key
    """,
)
_ELECTED = by_name(
    string="""
        authentication-kubeconfig authorization-kubeconfig kube-api-content-type kubeconfig leader-elect-resource-lock
        leader-elect-resource-name leader-elect-resource-namespace master
    """,
    bool="authentication-skip-lookup authentication-tolerate-lookup-failure leader-elect",
    int="kube-api-burst",
    float="kube-api-qps",
    duration="leader-elect-lease-duration leader-elect-renew-deadline leader-elect-retry-period",
    list="authorization-always-allow-paths",
)
_KUBELET = by_name(
    string="""
        authorization-mode bootstrap-kubeconfig cert-dir cgroup-driver cgroup-root client-ca-file cloud-config
        cloud-provider cluster-domain config config-dir container-hints container-log-max-size
        container-runtime-endpoint containerd containerd-namespace cpu-manager-policy experimental-mounter-path
        hairpin-mode hostname-override image-credential-provider-bin-dir image-credential-provider-config
        image-service-endpoint kube-api-content-type kube-reserved-cgroup kubeconfig kubelet-cgroups lock-file
        manifest-url memory-manager-policy node-ip pod-cidr pod-infra-container-image pod-manifest-path provider-id
        resolv-conf root-dir runtime-cgroups storage-driver-db storage-driver-host storage-driver-password
        storage-driver-table storage-driver-user system-cgroups system-reserved-cgroup tls-cert-file tls-min-version
        tls-private-key-file topology-manager-policy topology-manager-scope volume-plugin-dir
    """,
    bool="""
        anonymous-auth authentication-token-webhook cgroups-per-qos contention-profiling cpu-cfs-quota
        enable-controller-attach-detach enable-debugging-handlers enable-load-reader enable-server
        exit-on-lock-contention experimental-allocatable-ignore-eviction fail-cgroupv1 fail-swap-on
        kernel-memcg-notification local-storage-capacity-isolation log-cadvisor-usage make-iptables-util-chains
        protect-kernel-defaults register-node register-schedulable rotate-certificates rotate-server-certificates
        runonce seccomp-default serialize-image-pulls storage-driver-secure
    """,
    int="""
        application-metrics-count-limit container-log-max-files event-burst event-qps eviction-max-pod-grace-period
        healthz-port image-gc-high-threshold image-gc-low-threshold kube-api-burst kube-api-qps max-open-files max-pods
        maximum-dead-containers maximum-dead-containers-per-container node-status-max-images oom-score-adj pod-max-pids
        pods-per-core port read-only-port registry-burst registry-qps
    """,
    duration="""
        authentication-token-webhook-cache-ttl authorization-webhook-cache-authorized-ttl
        authorization-webhook-cache-unauthorized-ttl cpu-cfs-quota-period cpu-manager-reconcile-period
        eviction-pressure-transition-period file-check-frequency global-housekeeping-interval housekeeping-interval
        http-check-frequency minimum-container-ttl-duration minimum-image-ttl-duration node-status-update-frequency
        runtime-request-timeout storage-driver-buffer-duration streaming-connection-idle-timeout sync-frequency
        volume-stats-agg-period
    """,
    ip="address healthz-bind-address",
    list="""
        allowed-unsafe-sysctls boot-id-file cluster-dns cpu-manager-policy-options enforce-node-allocatable
        event-storage-age-limit event-storage-event-limit eviction-hard eviction-minimum-reclaim eviction-soft
        eviction-soft-grace-period kube-reserved machine-id-file manifest-url-header node-labels qos-reserved
        register-with-taints reserved-cpus reserved-memory system-reserved tls-cipher-suites
        topology-manager-policy-options
    """,
)
_PROXY = by_name(
    string="""
        config detect-local-mode healthz-bind-address hostname-override ipvs-scheduler kube-api-content-type kubeconfig
        master metrics-bind-address pod-bridge-interface pod-interface-name-prefix proxy-mode
        show-hidden-metrics-for-version write-config-to
    """,
    bool="""
        bind-address-hard-fail cleanup conntrack-tcp-be-liberal init-only iptables-localhost-nodeports ipvs-strict-arp
        masquerade-all profiling
    """,
    int="""
        conntrack-max-per-core conntrack-min healthz-port iptables-masquerade-bit kube-api-burst metrics-port
        oom-score-adj
    """,
    float="kube-api-qps",
    duration="""
        config-sync-period conntrack-tcp-timeout-close-wait conntrack-tcp-timeout-established conntrack-udp-timeout
        conntrack-udp-timeout-stream iptables-min-sync-period iptables-sync-period ipvs-min-sync-period ipvs-sync-period
        ipvs-tcp-timeout ipvs-tcpfin-timeout ipvs-udp-timeout
    """,
    ip="bind-address",
    list="boot-id-file cluster-cidr ipvs-exclude-cidrs machine-id-file nodeport-addresses",
)
_API_SERVER = by_name(
    string="""
        admission-control-config-file audit-log-format audit-log-mode audit-log-path audit-log-version audit-policy-file
        audit-webhook-config-file audit-webhook-mode audit-webhook-version authentication-config
        authentication-token-webhook-config-file authentication-token-webhook-version authorization-config
        authorization-policy-file authorization-webhook-config-file authorization-webhook-version cloud-config
        cloud-provider debug-socket-path egress-selector-config-file encryption-provider-config endpoint-reconciler-type
        etcd-cafile etcd-certfile etcd-keyfile etcd-prefix external-hostname kubelet-certificate-authority
        kubelet-client-certificate kubelet-client-key oidc-ca-file oidc-client-id oidc-groups-claim oidc-groups-prefix
        oidc-issuer-url oidc-username-claim oidc-username-prefix peer-advertise-ip peer-advertise-port peer-ca-file
        proxy-client-cert-file proxy-client-key-file service-account-jwks-uri service-account-signing-endpoint
        service-account-signing-key-file service-cluster-ip-range service-node-port-range storage-backend
        storage-media-type token-auth-file tracing-config-file
    """,
    bool="""
        aggregator-reject-forwarding-redirect allow-privileged anonymous-auth audit-log-batch-throttle-enable
        audit-log-compress audit-log-truncate-enabled audit-webhook-batch-throttle-enable audit-webhook-truncate-enabled
        emulation-forward-compatible enable-aggregator-routing enable-bootstrap-token-auth enable-garbage-collector
        enable-logs-handler enable-priority-and-fairness encryption-provider-config-automatic-reload
        runtime-config-emulation-forward-compatible service-account-extend-token-expiration service-account-lookup
        shutdown-send-retry-after watch-cache
    """,
    int="""
        advertise-port apiserver-count audit-log-batch-buffer-size audit-log-batch-max-size
        audit-log-batch-throttle-burst audit-log-maxage audit-log-maxbackup audit-log-maxsize
        audit-log-truncate-max-batch-size audit-log-truncate-max-event-size audit-webhook-batch-buffer-size
        audit-webhook-batch-max-size audit-webhook-batch-throttle-burst audit-webhook-truncate-max-batch-size
        audit-webhook-truncate-max-event-size default-not-ready-toleration-seconds
        default-unreachable-toleration-seconds delete-collection-workers kubelet-port kubelet-read-only-port
        kubernetes-service-node-port lease-reuse-duration-seconds max-connection-bytes-per-sec
        max-mutating-requests-inflight max-requests-inflight min-request-timeout
    """,
    float="audit-log-batch-throttle-qps audit-webhook-batch-throttle-qps goaway-chance",
    duration="""
        audit-log-batch-max-wait audit-webhook-batch-max-wait audit-webhook-initial-backoff
        coordinated-leadership-lease-duration coordinated-leadership-renew-deadline coordinated-leadership-retry-period
        etcd-compaction-interval etcd-count-metric-poll-period etcd-db-metric-poll-interval etcd-healthcheck-timeout
        etcd-readycheck-timeout event-ttl kubelet-timeout livez-grace-period request-timeout
        service-account-max-token-expiration shutdown-delay-duration shutdown-watch-termination-grace-period
        storage-initialization-timeout
    """,
    ip="advertise-address",
    list="""
        admission-control api-audiences authorization-mode cors-allowed-origins disable-admission-plugins
        enable-admission-plugins etcd-servers etcd-servers-overrides kubelet-preferred-address-types oidc-required-claim
        oidc-signing-algs runtime-config service-account-issuer service-account-key-file
        strict-transport-security-directives watch-cache-sizes
    """,
)
_CONTROLLER_MANAGER = by_name(
    string="""
        cidr-allocator-type cloud-config cloud-provider cluster-name cluster-signing-cert-file cluster-signing-key-file
        cluster-signing-kube-apiserver-client-cert-file cluster-signing-kube-apiserver-client-key-file
        cluster-signing-kubelet-client-cert-file cluster-signing-kubelet-client-key-file
        cluster-signing-kubelet-serving-cert-file cluster-signing-kubelet-serving-key-file
        cluster-signing-legacy-unknown-cert-file cluster-signing-legacy-unknown-key-file external-cloud-volume-plugin
        flex-volume-plugin-dir leader-migration-config pv-recycler-pod-template-filepath-hostpath
        pv-recycler-pod-template-filepath-nfs root-ca-file service-account-private-key-file
    """,
    bool="""
        allocate-node-cidrs configure-cloud-routes disable-attach-detach-reconcile-sync disable-force-detach-on-timeout
        enable-dynamic-provisioning enable-garbage-collector enable-hostpath-provisioner enable-leader-migration
        use-service-account-credentials
    """,
    int="""
        concurrent-cron-job-syncs concurrent-daemonset-syncs concurrent-deployment-syncs
        concurrent-device-taint-eviction-syncs concurrent-endpoint-syncs concurrent-ephemeralvolume-syncs
        concurrent-gc-syncs concurrent-horizontal-pod-autoscaler-syncs concurrent-job-syncs concurrent-namespace-syncs
        concurrent-rc-syncs concurrent-replicaset-syncs concurrent-resource-quota-syncs concurrent-resourceclaim-syncs
        concurrent-service-endpoint-syncs concurrent-service-syncs concurrent-serviceaccount-token-syncs
        concurrent-statefulset-syncs concurrent-ttl-after-finished-syncs
        concurrent-validating-admission-policy-status-syncs large-cluster-size-threshold max-endpoints-per-slice
        mirroring-concurrent-service-endpoint-syncs mirroring-max-endpoints-per-subset node-cidr-mask-size
        node-cidr-mask-size-ipv4 node-cidr-mask-size-ipv6 pv-recycler-increment-timeout-nfs
        pv-recycler-minimum-timeout-hostpath pv-recycler-minimum-timeout-nfs pv-recycler-timeout-increment-hostpath
        terminated-pod-gc-threshold
    """,
    float="""
        horizontal-pod-autoscaler-tolerance node-eviction-rate secondary-node-eviction-rate unhealthy-zone-threshold
    """,
    duration="""
        attach-detach-reconcile-sync-period cluster-signing-duration controller-shutdown-timeout
        controller-start-interval endpoint-updates-batch-period endpointslice-updates-batch-period
        horizontal-pod-autoscaler-cpu-initialization-period horizontal-pod-autoscaler-downscale-stabilization
        horizontal-pod-autoscaler-initial-readiness-delay horizontal-pod-autoscaler-sync-period
        legacy-service-account-token-clean-up-period min-resync-period mirroring-endpointslice-updates-batch-period
        namespace-sync-period node-monitor-grace-period node-monitor-period node-startup-grace-period
        pvclaimbinder-sync-period resource-quota-sync-period route-reconciliation-period
    """,
    list="cluster-cidr controllers service-cluster-ip-range",
)
_SCHEDULER = by_name(
    string="config write-config-to",
    duration="pod-max-in-unschedulable-pods-duration",
)
# Keys of etcd's configuration file, which k3s writes. Each may also have the prefix experimental-.
_ETCD = by_name(
    string="""
        auto-compaction-mode auto-compaction-retention backend-batch-interval backend-bbolt-freelist-type
        compact-hash-check-time compaction-sleep-interval corrupt-check-time distributed-tracing-address
        distributed-tracing-instance-id distributed-tracing-service-name downgrade-check-time grpc-keepalive-interval
        grpc-keepalive-min-time grpc-keepalive-timeout log-format log-level logger metrics tls-max-version
        tls-min-version v2-deprecation wal-dir warning-apply-duration warning-unary-request-duration
        watch-progress-notify-interval
    """,
    bool="""
        compact-hash-check-enabled enable-distributed-tracing enable-grpc-gateway enable-lease-checkpoint
        enable-lease-checkpoint-persist enable-log-rotation enable-pprof initial-corrupt-check memory-mlock
        peer-skip-client-san-verification pre-vote stop-grpc-service-on-defrag strict-reconfig-check
        txn-mode-write-with-shared-buffer unsafe-no-fsync
    """,
    int="""
        auth-token-ttl backend-batch-limit bcrypt-cost bootstrap-defrag-threshold-megabytes compaction-batch-limit
        distributed-tracing-sampling-rate election-timeout heartbeat-interval max-concurrent-streams max-learners
        max-request-bytes max-snapshots max-txn-ops max-wals quota-backend-bytes self-signed-cert-validity
        snapshot-catch-up-entries snapshot-catchup-entries snapshot-count
    """,
    list="""
        auth-token cipher-suites cors feature-gates host-whitelist listen-client-http-urls listen-metrics-urls
        log-outputs log-rotation-config-json
    """,
)

ARGUMENTS = {
    "kubelet-arg": _EVERY | _KUBELET,
    "kube-proxy-arg": _EVERY | _PROXY,
    "kube-apiserver-arg": _EVERY | _SERVING | _API_SERVER,
    "kube-controller-manager-arg": _EVERY | _SERVING | _ELECTED | _CONTROLLER_MANAGER,
    "kube-cloud-controller-manager-arg": _EVERY | _SERVING | _ELECTED | _CONTROLLER_MANAGER,
    "kube-scheduler-arg": _EVERY | _SERVING | _ELECTED | _SCHEDULER,
    "etcd-arg": _ETCD | {f"experimental-{name}": kind for name, kind in _ETCD.items()},
}
# Those that older guides still give, by a minor version that no longer has them.
REMOVED = {
    "kubelet-arg": {
        32: """
            allow-privileged cni-bin-dir cni-conf-dir container-runtime dynamic-config-dir
            image-pull-progress-deadline iptables-drop-bit keep-terminated-pod-volumes network-plugin
        """,
        34: "cloud-config register-schedulable",
        35: "pod-infra-container-image",
    },
    "kube-proxy-arg": {32: "proxy-port-range"},
    "kube-apiserver-arg": {
        32: "basic-auth-file insecure-bind-address insecure-port kubelet-https service-account-api-audiences",
        34: "cloud-config cloud-provider",
    },
    "kube-controller-manager-arg": {
        32: """
            address enable-taint-manager experimental-cluster-signing-duration
            horizontal-pod-autoscaler-upscale-delay pod-eviction-timeout port
        """
    },
    "kube-scheduler-arg": {32: "address policy-config-file port"},
}
