"""The top-level values that Cilium's charts 1.18 to 1.20 read."""

KEYS = frozenset(
    """
    affinity agent agentNotReadyTaintKey aksbyocni alibabacloud annotateK8sNode annotations apiRateLimit AsMap
    authentication autoDirectNodeRoutes azure bandwidthManager bgpControlPlane bpf bpfClockProbe certgen cgroup
    ciliumEndpointSlice cleanBpfState cleanState cluster clusterHealthPort clustermesh cni commonLabels
    configDriftDetection connectivityProbeFrequencyRatio conntrackGCInterval conntrackGCMaxInterval crdWaitTimeout
    customCalls daemon dashboards datapathPlugins debug defaultLBServiceIPAM devices directRoutingSkipUnreachable
    disableEndpointCRD disableEnvoyVersionCheck disableIptablesFeederRules dnsPolicy dnsPolicyUnloadOnShutdown
    dnsProxy egressGateway egressMasqueradeInterfaces enableCnpStatusUpdates enableCriticalPriorityClass
    enableIdentityMark enableInternalTrafficPolicy enableIPv4BIGTCP enableIPv4Masquerade enableIPv6BIGTCP
    enableIPv6Masquerade enableK8sEndpointSlice enableK8sEventHandover enableLBIPAM enableMasqueradeRouteSource
    enableNonDefaultDenyPolicies enableNoServiceEndpointsRoutable enableXTSocketFallback encryption
    endpointHealthChecking endpointLockdownOnMapOverflow endpointPolicyUpdateTimeoutDuration endpointRoutes eni
    envoy envoyConfig etcd extraArgs extraConfig extraContainers extraEnv extraHostPathMounts extraInitContainers
    extraVolumeMounts extraVolumes forceDeviceDetection fragmentTracking gatewayAPI gke
    healthCheckICMPFailureThreshold healthChecking healthPort hostFirewall hostServices hubble
    identityAllocationMode identityChangeGracePeriod identityManagementMode image imagePullSecrets ingressController
    initResources installNoConntrackIptablesRules ipam ipMasqAgent iptablesLockTimeout iptablesRandomFully ipv4
    ipv4NativeRoutingCIDR ipv6 ipv6NativeRoutingCIDR k8s k8sClientExponentialBackoff k8sClientRateLimit
    k8sClusterNetworkPolicy k8sNetworkPolicy k8sServiceHost k8sServiceHostRef k8sServiceLookupConfigMapName
    k8sServiceLookupNamespace k8sServicePort keepDeprecatedLabels keepDeprecatedProbes kubeConfigPath
    kubeProxyReplacement kubeProxyReplacementHealthzBindAddr l2announcements l2NeighDiscovery l2podAnnouncements
    l7Proxy labels livenessProbe loadBalancer localRedirectPolicies localRedirectPolicy logOptions logSystemLoad
    maglev minReadySeconds monitor MTU name namespaceOverride nat nat46x64Gateway nativeRoutingCIDRFromClusterPool
    nodeinit nodeIPAM nodeLabels nodePort nodeSelector nodeSelectorLabels nonIdempotentAnnotations operator
    pmtuDiscovery podAnnotations podLabels podSecurityContext policyAuditMode policyCIDRMatchMode policyDenyResponse
    policyEnforcementMode pprof preferIpv6 preflight priorityClassName prometheus rbac readinessProbe resourceQuotas
    resources rollOutCiliumPods routingMode scheduling sctp secretsNamespaceAnnotations secretsNamespaceLabels
    securityContext serviceAccounts serviceNoBackendResponse sessionAffinity sleepAfterInit socketLB
    standaloneDnsProxy startupProbe svcSourceRangeCheck synchronizeK8sNodes sysctlfix terminationGracePeriodSeconds
    tls tmpVolume tolerations tunnel tunnelPort tunnelProtocol tunnelSourcePortRange underlayProtocol updateStrategy
    upgradeCompatibility vtep waitForKubeProxy wellKnownIdentities
    """.split()  # noqa: SIM905
)
