"""Every flag of `k3s server` and `k3s agent` with its type, as of k3s v1.36 (August 2026)."""


def by_name(**names_by_type: str) -> dict[str, str]:
    return {name: kind for kind, names in names_by_type.items() for name in names.split()}


_SHARED = by_name(
    string="""
        bind-address config container-runtime-endpoint data-dir default-runtime flannel-cni-conf flannel-conf
        flannel-iface image-credential-provider-bin-dir image-credential-provider-config image-service-endpoint log
        node-name pause-image private-registry resolv-conf server snapshotter token token-file vmodule vpn-auth
        vpn-auth-file
    """,
    bool="""
        alsologtostderr debug disable-default-registry-endpoint docker enable-pprof nonroot-devices
        prefer-bundled-bin protect-kernel-defaults rootless selinux with-node-id
    """,
    int="""
        lb-server-port v
    """,
    list="""
        airgap-extra-registry kube-proxy-arg kubelet-arg node-external-dns node-external-ip node-internal-dns
        node-ip node-label node-taint
    """,
)
_SERVER_ONLY = by_name(
    string="""
        advertise-address agent-token agent-token-file apiserver-bind-address cluster-domain
        cluster-reset-restore-path datastore-cafile datastore-certfile datastore-endpoint datastore-keyfile
        default-local-storage-path egress-selector-mode etcd-s3-access-key etcd-s3-bucket etcd-s3-bucket-lookup-type
        etcd-s3-config-secret etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-proxy etcd-s3-region
        etcd-s3-secret-key etcd-s3-session-token etcd-snapshot-dir etcd-snapshot-name etcd-snapshot-schedule-cron
        flannel-backend helm-job-image secrets-encryption-provider service-node-port-range servicelb-namespace
        system-default-registry write-kubeconfig write-kubeconfig-group write-kubeconfig-mode
    """,
    bool="""
        cluster-init cluster-reset disable-agent disable-apiserver disable-cloud-controller
        disable-controller-manager disable-etcd disable-helm-controller disable-kube-proxy disable-network-policy
        disable-scheduler embedded-registry etcd-disable-snapshots etcd-expose-metrics etcd-s3 etcd-s3-insecure
        etcd-s3-skip-ssl-verify etcd-snapshot-compress flannel-external-ip flannel-ipv6-masq kine-tls
        secrets-encryption supervisor-metrics tls-san-security
    """,
    int="""
        advertise-port apiserver-port etcd-s3-retention etcd-snapshot-retention https-listen-port supervisor-port
    """,
    duration="""
        etcd-s3-timeout etcd-snapshot-reconcile-interval
    """,
    list="""
        cluster-cidr cluster-dns disable etcd-arg helm-controller-arg kube-apiserver-arg kube-cloud-controller-arg
        kube-cloud-controller-manager-arg kube-controller-arg kube-controller-manager-arg kube-scheduler-arg
        service-cidr tls-san
    """,
)
_AGENT_ONLY = by_name(
    bool="""
        disable-apiserver-lb
    """,
)

FLAGS = {"server": _SHARED | _SERVER_ONLY, "agent": _SHARED | _AGENT_ONLY}
