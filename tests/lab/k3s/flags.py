"""The flags of `k3s server` and `k3s agent`, and which of them the stand-in acts on."""


def _kinds(**names_by_kind):
    return {name: kind for kind, names in names_by_kind.items() for name in names.split()}


_SHARED = _kinds(
    switch="""
    alsologtostderr debug disable-default-registry-endpoint docker enable-pprof nonroot-devices prefer-bundled-bin
    protect-kernel-defaults rootless selinux with-node-id
    """,
    number="""
    lb-server-port v
    """,
    list="""
    airgap-extra-registry kube-proxy-arg kubelet-arg node-external-dns node-external-ip node-internal-dns node-ip
    node-label node-taint
    """,
    text="""
    bind-address config container-runtime-endpoint data-dir default-runtime flannel-cni-conf flannel-conf
    flannel-iface image-credential-provider-bin-dir image-credential-provider-config image-service-endpoint log
    node-name pause-image private-registry resolv-conf server snapshotter token token-file vmodule vpn-auth
    vpn-auth-file
    """,
)
SERVER = _SHARED | _kinds(
    switch="""
    cluster-init cluster-reset disable-agent disable-apiserver disable-cloud-controller disable-controller-manager
    disable-etcd disable-helm-controller disable-kube-proxy disable-network-policy disable-scheduler
    embedded-registry etcd-disable-snapshots etcd-expose-metrics etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify
    etcd-snapshot-compress flannel-external-ip flannel-ipv6-masq kine-tls secrets-encryption supervisor-metrics
    tls-san-security
    """,
    number="""
    advertise-port apiserver-port etcd-s3-retention etcd-snapshot-retention https-listen-port supervisor-port
    """,
    list="""
    cluster-cidr cluster-dns disable etcd-arg helm-controller-arg kube-apiserver-arg kube-cloud-controller-arg
    kube-cloud-controller-manager-arg kube-controller-arg kube-controller-manager-arg kube-scheduler-arg
    service-cidr tls-san
    """,
    text="""
    advertise-address agent-token agent-token-file apiserver-bind-address cluster-domain cluster-reset-restore-path
    datastore-cafile datastore-certfile datastore-endpoint datastore-keyfile default-local-storage-path
    egress-selector-mode etcd-s3-access-key etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-config-secret
    etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-proxy etcd-s3-region etcd-s3-secret-key
    etcd-s3-session-token etcd-s3-timeout etcd-snapshot-dir etcd-snapshot-name etcd-snapshot-reconcile-interval
    etcd-snapshot-schedule-cron flannel-backend helm-job-image secrets-encryption-provider service-node-port-range
    servicelb-namespace system-default-registry write-kubeconfig write-kubeconfig-group write-kubeconfig-mode
    """,
)
AGENT = _SHARED | _kinds(switch="disable-apiserver-lb")

ACTED_ON = _kinds(
    any="""
    advertise-address agent-token agent-token-file cluster-cidr cluster-dns cluster-domain cluster-init
    cluster-reset cluster-reset-restore-path config disable disable-helm-controller disable-kube-proxy
    egress-selector-mode etcd-arg etcd-snapshot-dir flannel-backend flannel-iface kube-apiserver-arg
    kube-controller-manager-arg kube-proxy-arg kube-scheduler-arg kubelet-arg node-external-ip node-ip node-label
    node-name node-taint private-registry secrets-encryption server service-cidr service-node-port-range tls-san
    token token-file write-kubeconfig-mode
    """
).keys()
SECRET = {"token", "agent-token", "etcd-s3-access-key", "etcd-s3-secret-key"}
