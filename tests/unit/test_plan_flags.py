"""Raw k3s flags and the arguments of k3s's programs: what is refused, what is warned of, and what passes untouched."""

import pytest
import yaml

from k3mesh.plan import plan_settings
from k3mesh.plan.flag_table import FLAGS
from k3mesh.plan.flags import is_owned
from k3mesh.plan.validation.argument_table import ARGUMENTS
from tests.unit.layouts import HETZNER, SEGMENT, edited, problems_of

KUBELET, PROXY, API = "kubelet-arg", "kube-proxy-arg", "kube-apiserver-arg"
MANAGER, SCHEDULER, ETCD = "kube-controller-manager-arg", "kube-scheduler-arg", "etcd-arg"
S3 = {"backups.s3": {"bucket": "snapshots", "endpoint": "https://s3.example.com"}}

# The flag, its value, and words of the answer.
REFUSED = [
    ("egress-selector-mode", "clutser", "Did you mean cluster?"),
    ("secrets-encryption-provider", "kms", "aescbc, secretbox"),
    ("cluster-dns", "dns.example.com", "not an IP address"),
    ("cluster-dns", "10.96.0.10", "outside network.serviceCidr (10.43.0.0/16)"),
    ("cluster-dns", "10.43.0.10, fd00::a", "fd00::a is outside"),
    ("cluster-dns", "10.43.0.1", "the API's Service"),
    ("cluster-dns", ["10.43.0.10", "10.43.0.11"], "several addresses"),
    ("cluster-domain", "my cluster", "like cluster.local"),
    ("container-runtime-endpoint", "tcp://127.0.0.1:1234", "a socket's path"),
    ("default-local-storage-path", "volumes", "absolute path"),
    ("etcd-s3-proxy", "proxy.example.com:3128", "like http://"),
    ("etcd-s3-timeout", "0s", "every upload would time out"),
    ("etcd-snapshot-name", "prod/nightly", "backups.s3.folder"),
    ("pause-image", "https://registry.example.com/pause", "no scheme"),
    ("system-default-registry", "registry.example.com/", "final slash"),
    ("resolv-conf", "192.0.2.53", "absolute path"),
    ("private-registry", "~/registries.yaml", "absolute path"),
    ("servicelb-namespace", "Kube_System", "lower case"),
    ("snapshotter", "overlay2", "Did you mean overlayfs?"),
    ("vmodule", "4", "reflector=4"),
    ("write-kubeconfig-mode", "rw-r--r--", "octal"),
    (KUBELET, [{"max-pods": 200}], "like [max-pods=200]"),
    (KUBELET, "max-pods=many", "whole number"),
    (KUBELET, "max-pods=-1", "from 0"),
    (KUBELET, "max-pods", "has no value"),
    (KUBELET, "max-pods 200", "Write max-pods=VALUE"),
    (KUBELET, "max-pods = 200", "Write max-pods=VALUE"),
    (KUBELET, "maxPods=200", "Write max-pods=VALUE"),
    (KUBELET, "max-pod=200", "Write max-pods=VALUE"),
    (KUBELET, "-max-pods=200", "dashes"),
    (KUBELET, "max-pods=200,node-ip=192.0.2.9", "node-ip is inside the value of max-pods"),
    (KUBELET, "root-dir=/srv/kubelet --max-pods=9", "max-pods is inside the value of root-dir"),
    (KUBELET, "fail-swap-on=no", "true or false"),
    (KUBELET, "sync-frequency=60", "duration"),
    (KUBELET, "cgroup-driver=Systemd", "one of systemd, cgroupfs"),
    (KUBELET, "cloud-provider=hcloud", "one of external"),
    (KUBELET, "system-reserved=memory=1GB", "memory=1Gi"),
    (KUBELET, "eviction-hard=memory.available=100Mi", "memory.available<100Mi"),
    (KUBELET, "feature-gates=SomeFeature", "SomeFeature=true"),
    (KUBELET, "node-labels=node-role.kubernetes.io/worker=true", "the pool's labels"),
    (KUBELET, "register-with-taints=gpu=true", "key=value:NoSchedule"),
    (KUBELET, "read-only-port=70000", "0 to 65535"),
    (KUBELET, "healthz-port=10250", "port 10250, which k3s has in use"),
    (KUBELET, "container-runtime=remote", "no longer has container-runtime"),
    (KUBELET, "pod-infra-container-image=pause", "kubelet 1.36 no longer has"),
    (KUBELET, "enable-server=FALSE", "cuts the API off"),
    (KUBELET, "image-gc-high-threshold=70", "image-gc-low-threshold (80) must be below"),
    (KUBELET, "eviction-soft=memory.available<1Gi", "Add eviction-soft-grace-period=memory.available="),
    (KUBELET, "enforce-node-allocatable=pods,kube-reserved", "Add kube-reserved-cgroup"),
    (KUBELET, "cpu-manager-policy=static", "reserved CPU"),
    (PROXY, "proxy-mode=userspace", "iptables, ipvs, nftables"),
    (PROXY, "metrics-bind-address=localhost:10249", "IP address"),
    (PROXY, "metrics-bind-address=0.0.0.0:10250", "in use"),
    (PROXY, "nodeport-addresses=10.44.0.1", "a range"),
    (PROXY, "cleanup", "exit"),
    (API, "event-ttl=7d", "unit up to h"),
    (API, "tls-min-version=1.2", "VersionTLS12"),
    (API, "tls-cipher-suites=ECDHE-RSA-AES128-GCM-SHA256", "TLS_ECDHE"),
    (API, "authorization-mode=node,rbac", "Node, RBAC"),
    (API, "enable-admission-plugins=NodeRestriction,PodSecurityPolicy", "still has"),
    (API, ["enable-admission-plugins=PodSecurity", "disable-admission-plugins=PodSecurity"], "Keep one"),
    (API, "goaway-chance=0.5", "0 to 0.02"),
    (API, "advertise-port=443", "must be 6443"),
    (API, "kubernetes-service-node-port=443", "from 30000 to 32767"),
    (MANAGER, "pod-eviction-timeout=1m", "no longer has"),
    (MANAGER, "bind-address=0.0.0.0:10257", "an IP address"),
    (MANAGER, "cluster-cidr=10.244.0.0/16", "outside network.podCidr"),
    (MANAGER, "allocate-node-cidrs=False", "without a range"),
    (MANAGER, "node-cidr-mask-size=18", "for 5 nodes. Use 19 to 30"),
    (MANAGER, "node-cidr-mask-size-ipv4=12", "Use 19 to 30"),
    ("kube-controller-arg", "node-monitor-grace-period=40", "duration"),
    ("kube-cloud-controller-arg", "secure-port=6443", "in use"),
    (SCHEDULER, "leader-elect-renew-deadline=40s", "(40s) must be below leader-elect-lease-duration (15s)"),
    (ETCD, "quota-backend-bytes=8GB", "no unit"),
    (ETCD, "heartbeat-interval=500ms", "no unit"),
    (ETCD, "election-timeout=1000", "at least 5 times heartbeat-interval (500)"),
    (ETCD, "auto-compaction-mode=hourly", "periodic, revision"),
    (ETCD, "listen-metrics-urls=0.0.0.0:2381", "like http://"),
]

# The flag, its value, words of the warning, and further edits.
DOUBTED = [
    ("disable-kube-proxy", "TRUE", "no Service answers", {}),
    ("disable", "metrics_server", "Did you mean metrics-server?", {}),
    ("disable", "kube-proxy", "Set k3s.disable-kube-proxy", {}),
    ("service-node-port-range", "80-32767", "closes TCP and UDP 80-32767 of every node", {}),
    ("service-node-port-range", "30000-60000", "holds network.port (51820)", {}),
    ("snapshotter", "soci", "does not come with k3s", {}),
    ("docker", True, "a new VM lacks Docker", {}),
    ("resolv-conf", "etc/resolv.conf", "absolute path", {}),
    ("etcd-s3-skip-ssl-verify", True, "no effect without backups.s3", {}),
    ("etcd-s3-insecure", True, "overrides the scheme", S3),
    ("etcd-s3-bucket-lookup-type", "virtual", "auto, dns or path", S3),
    (KUBELET, "--cloud_provider=external", "uninitialized taint", {"k3s.disable-cloud-controller": "Yes"}),
    (KUBELET, "no-such-flag=1", "an unknown one stops k3s", {}),
    (KUBELET, "proxy-mode=ipvs", "Did you mean it for kube-proxy-arg?", {}),
    (KUBELET, "cluster-dns=10.96.0.10", "not CoreDNS's address (10.43.0.10)", {}),
    (KUBELET, "cluster-domain=k8s.example", "Set k3s.cluster-domain", {}),
    (KUBELET, "max-pods=500", "a node's /24", {}),
    (KUBELET, "register-node=false", "no node joins", {}),
    (KUBELET, "enable-debugging-handlers=0", "logs and exec", {}),
    (PROXY, "nodeport-addresses=192.0.2.0/24", "Add 10.44.0.0/16", {}),
    (PROXY, "cluster-cidr=10.244.0.0/16", "not network.podCidr", {}),
    (PROXY, "proxy-mode=ipvs", "no effect", {"k3s.disable-kube-proxy": True, "cni": "none"}),
    (API, "audit-policy-file=/etc/audit.yaml", "a file that a new VM does not have", {"pools.server.image": "1234"}),
    (API, "authorization-mode=RBAC", "List both", {}),
    (API, "kubelet-preferred-address-types=ExternalIP", "lacks InternalIP", {}),
    (API, "client-ca-file=/etc/ca.pem", "replaces what k3s sets up", {}),
    (MANAGER, "service-cluster-ip-range=10.96.0.0/12", "not network.serviceCidr", {}),
    (SCHEDULER, "leader-elect=false", "all 3 servers act at once", {}),
    (ETCD, "quota_backend_bytes=1", "Did you mean quota-backend-bytes?", {}),
    (ETCD, "enable-pprof", "k3s ignores enable-pprof", {}),
]

# What people run: hardening, monitoring, tuning.
WORKING = yaml.safe_load("""
cluster-dns: [10.43.0.53]
cluster-domain: k8s.example
disable: [metrics-server, local-storage]
disable-cloud-controller: true
protect-kernel-defaults: true
service-node-port-range: 20000-32767
system-default-registry: registry.example.com:5000/k3s
resolv-conf: ""
write-kubeconfig-mode: "0640"
kubelet-arg:
  - --max_pods=250
  - serialize-image-pulls
  - fail-cgroupv1=False
  - streaming-connection-idle-timeout=1h30m
  - system-reserved=cpu=0.5, memory=1Gi,pid=1000
  - eviction-hard=memory.available<100Mi,nodefs.inodesFree<5%
  - eviction-soft=memory.available<1.5Gi
  - eviction-soft-grace-period=memory.available=90s
  - cpu-manager-policy=static
  - reserved-cpus=0,2-3
  - feature-gates=NodeSwap=true,KubeletTracing=FALSE
  - cluster-dns=169.254.20.10
  - cluster-domain=k8s.example
  - cloud-provider=
  - node-labels=topology.kubernetes.io/zone=a,node.kubernetes.io/pool=b,example.com/tier=web,port=1
  - allowed-unsafe-sysctls=net.core.somaxconn,kernel.msg*,net.*
  - image-gc-high-threshold=60
  - image-gc-low-threshold=50
kube-proxy-arg: [proxy-mode=nftables, metrics-bind-address=0.0.0.0, "healthz-bind-address=[::]:10256", cleanup=false]
kube-apiserver-arg:
  - enable-admission-plugins=NodeRestriction,EventRateLimit
  - audit-policy-file=/etc/audit.yaml
  - audit-log-path=-
  - authorization-mode+=Webhook
  - runtime-config=api/all=true,batch/v2alpha1
  - service-account-issuer=https://id.example.com/a?v=2
  - tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305
kube-controller-manager-arg:
  - bind-address=0.0.0.0
  - cluster-cidr=10.42.0.0/16
  - node-cidr-mask-size=23
  - controllers=*,-ttl
  - leader-elect-lease-duration=1m
  - leader-elect-renew-deadline=40s
kube-cloud-controller-manager-arg: [node-status-update-frequency=1m, secure-port=0]
etcd-arg: [quota-backend-bytes=8589934592, heartbeat-interval=250, election-timeout=2500, auto-compaction-retention=1]
""")


@pytest.mark.parametrize(("flag", "value", "words"), REFUSED, ids=str)
def test_a_flag_that_cannot_work_is_the_only_problem(flag, value, words):
    problems = problems_of(edited(HETZNER, {f"k3s.{flag}": value}))
    assert list(problems) == [f"k3s.{flag}"]
    assert words in problems[f"k3s.{flag}"]


@pytest.mark.parametrize(("flag", "value", "words", "edits"), DOUBTED, ids=str)
def test_a_flag_that_might_work_gets_one_warning(flag, value, words, edits):
    (warning,) = plan_settings(edited(HETZNER, {f"k3s.{flag}": value} | edits)).warnings
    assert warning.startswith(f"k3s.{flag}: ")
    assert words in warning


def test_working_flags_reach_k3s_as_written_and_unremarked():
    plan = plan_settings(SEGMENT | {"k3s": WORKING})
    assert plan.warnings == []
    flags = plan.k3s.nodes["server-1"].flags
    assert {flag: flags[flag] for flag in WORKING} == WORKING | {
        "disable": [*WORKING["disable"], "servicelb"],
        API: [flags[API][0], *WORKING[API]],
    }


@pytest.mark.parametrize("key", ["kubelet-arg", "--kubelet-arg", "kubelet_arg", "kubeletArg", "kubelet-arg+"])
@pytest.mark.parametrize("place", ["k3s", "pools.web.k3s", "pools.server.k3s"])
def test_no_spelling_gets_an_argument_past(key, place):
    for name, words in (("node-ip", "owned by the plan"), ("max-pods", "whole number")):
        for spelt in (name, f"--{name}", name.replace("-", "_"), f"{name}+", f"--{name}-"):
            for value in (f"{spelt}=192.0.2.9", ["v=2", f"{spelt}=192.0.2.9"]):
                ((path, text),) = problems_of(edited(HETZNER, {place: {key: value}})).items()
                assert path in (f"{place}.{key}", f"{place}.kubelet-arg")
                assert words in text


@pytest.mark.parametrize(
    ("flag", "argument"),
    [
        (KUBELET, "system-reserved=cpu=500m,memory=1Gi"),
        (KUBELET, "kube-reserved=cpu=1,memory=1Gi,pid=100"),
        (KUBELET, "eviction-hard=memory.available<1Gi,nodefs.available<5%"),
        (KUBELET, "feature-gates=One=true,Other=false"),
        (KUBELET, "node-labels=tier=web,rack=a"),
        (KUBELET, "reserved-cpus=0,1"),
        (API, "enable-admission-plugins=NodeRestriction,PodSecurity"),
        (MANAGER, "controllers=bootstrapsigner,-ttl"),
    ],
)
def test_an_argument_that_yaml_split_at_a_comma_asks_for_quotes(flag, argument):
    refusal = problems_of(SEGMENT | {"k3s": {flag: yaml.safe_load(f"[{argument}, v=2]")}})[f"k3s.{flag}"]
    assert refusal.endswith(f'Put it in quotes: "{argument}"')
    quoted = plan_settings(SEGMENT | {"k3s": {flag: yaml.safe_load(f'["{argument}", v=2]')}})
    assert quoted.k3s.nodes["server-1"].flags[flag][-2:] == [argument, "v=2"]


def test_a_pool_completes_or_overrides_the_clusters_arguments():
    high = {"k3s.kubelet-arg": "image-gc-high-threshold=70"}
    low = {f"pools.{pool}.k3s.kubelet-arg": "image-gc-low-threshold=60" for pool in ("server", "web")}
    assert plan_settings(edited(HETZNER, high | low)).warnings == []
    low["pools.web.k3s.kubelet-arg"] = "image-gc-low-threshold=75"
    assert list(problems_of(edited(HETZNER, high | low))) == ["pools.web.k3s.kubelet-arg"]


def test_half_a_pair_is_only_doubted_where_a_drop_in_may_hold_the_rest():
    (warning,) = plan_settings(edited(SEGMENT, {"k3s.kubelet-arg": "cpu-manager-policy=static"})).warnings
    assert "reserved CPU" in warning


@pytest.mark.parametrize(
    "edits",
    [
        {"k3s": {"cluster-dns": "169.254.20.10", "disable": "coredns"}},
        {"k3s": {"disable-kube-proxy": True, MANAGER: "allocate-node-cidrs=false"}, "cni": "none"},
        {"k3s.kubelet-arg": "cloud-provider=external"},
        {"k3s.kubelet-arg": "pod-infra-container-image=pause", "version": "v1.34.9+k3s1"},
        {"k3s.kubelet-arg": "max-pods=500", f"k3s.{MANAGER}": "node-cidr-mask-size=22"},
        {"k3s.kubelet-arg": "max-pods=500", "pools.server.k3s.kube-controller-arg": "node_cidr_mask_size=22"},
    ],
)
def test_what_the_rest_of_the_file_makes_right_passes(edits):
    assert plan_settings(edited(HETZNER, edits)).warnings == []


def test_a_choice_may_be_in_any_case():
    plan = plan_settings(edited(SEGMENT, {"k3s.egress-selector-mode": "Cluster"}))
    assert plan.k3s.nodes["server-1"].flags["egress-selector-mode"] == "cluster"


def test_an_unreadable_range_is_not_also_held_against_a_flag():
    written = edited(SEGMENT, {"network.serviceCidr": "10.96.0.0/33", "k3s.cluster-dns": "10.96.0.10"})
    assert list(problems_of(written)) == ["network.serviceCidr"]


@pytest.mark.parametrize(
    "value",
    ["", "0", "-1", "08", "1e999", "9" * 4000, "²", ",", "=", "<", "[", "::/0", "10.0.0.0/8", "http://[", "0s"],
    ids=lambda value: value[:12],
)
def test_no_value_of_any_flag_or_argument_ends_in_a_traceback(value):
    arguments = {
        flag: [f"{name}={value}" for name in names if not is_owned(flag, name)] for flag, names in ARGUMENTS.items()
    }
    problems = problems_of(HETZNER | {"k3s": dict.fromkeys(FLAGS["server"], value) | arguments})
    assert {f"k3s.{flag}" for flag in ARGUMENTS} <= set(problems)
