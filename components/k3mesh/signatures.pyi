# Generated from the models: python -m tests.docs.signatures
# A model's fields are typed by what it holds once it is checked. These say what its constructor takes.
# ruff: noqa: E501, I001
# fmt: off
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pulumi import Input, Output

from k3mesh.spec.cluster import Backups as _Backups
from k3mesh.spec.cilium import CiliumSpec as _CiliumSpec
from k3mesh.spec.cluster import ClusterSpec as _ClusterSpec
from k3mesh.spec.cluster import EndpointSpec as _EndpointSpec
from k3mesh.spec.ingress import ForwardSpec as _ForwardSpec
from k3mesh.spec.cluster import HetznerSpec as _HetznerSpec
from k3mesh.spec.pools import Host as _Host
from k3mesh.spec.ingress import IngressSpec as _IngressSpec
from k3mesh.spec.rancher import LetsEncrypt as _LetsEncrypt
from k3mesh.spec.mesh import Listener as _Listener
from k3mesh.spec.cluster import Network as _Network
from k3mesh.spec.access import Oidc as _Oidc
from k3mesh.spec.pools import Pool as _Pool
from k3mesh.spec.rancher import RancherSpec as _RancherSpec
from k3mesh.spec.registries import Registries as _Registries
from k3mesh.spec.cluster import S3Target as _S3Target
from k3mesh.spec.setup import Setup as _Setup

class Backups(_Backups):
    def __init__(
        self,
        *,
        schedule: str | None = ...,
        retention: int | None = ...,
        s3: _S3Target | Mapping[str, Any] | None = ...,
    ) -> None: ...

class CiliumSpec(_CiliumSpec):
    def __init__(
        self,
        *,
        version: str | None = ...,
        values: Mapping[str, Any] | None = ...,
        repo: str | None = ...,
    ) -> None: ...

class ClusterSpec(_ClusterSpec):
    def __init__(
        self,
        *,
        name: str,
        version: str,
        pools: Mapping[str, _Pool | Mapping[str, Any]],
        admin_cidrs: Sequence[str] | Input[Sequence[Input[str]]] | None = ...,
        ssh_cidrs: Sequence[str] | None = ...,
        ssh_keys: Mapping[str, Sequence[str]] | None = ...,
        oidc: _Oidc | Mapping[str, Any] | None = ...,
        rotate: int | None = ...,
        endpoint: _EndpointSpec | Mapping[str, Any] | None = ...,
        network: _Network | Mapping[str, Any] | None = ...,
        cni: Literal["flannel", "cilium", "none"] | None = ...,
        cilium: _CiliumSpec | Mapping[str, Any] | None = ...,
        ingress: _IngressSpec | Mapping[str, Any] | str | bool | None = ...,
        forward: Mapping[str, _ForwardSpec | Mapping[str, Any]] | None = ...,
        service_lb: bool | None = ...,
        registries: _Registries | Mapping[str, Any] | None = ...,
        apply_over_ssh: bool | None = ...,
        rancher: _RancherSpec | Mapping[str, Any] | str | None = ...,
        hetzner_volumes: bool | None = ...,
        hetzner: _HetznerSpec | Mapping[str, Any] | None = ...,
        backups: _Backups | Mapping[str, Any] | None = ...,
        restore_from: str | None = ...,
        restore_volumes: bool | None = ...,
        k3s: Mapping[str, Any] | None = ...,
        setup: _Setup | Mapping[str, Any] | None = ...,
        release_mirror: str | None = ...,
        airgap_images: bool | None = ...,
        offline: Sequence[str] | None = ...,
        discard_volumes: Sequence[str] | None = ...,
        reconcile: int | None = ...,
        max_unavailable: int | str | None = ...,
        drain_timeout: int | None = ...,
    ) -> None: ...

class EndpointSpec(_EndpointSpec):
    def __init__(
        self,
        *,
        vip: str | Output[str] | None = ...,
        move_command: str | None = ...,
        address: str | Output[str] | None = ...,
        balancer_cidrs: Sequence[str] | None = ...,
        dns_names: Sequence[str] | None = ...,
        extra_sans: Sequence[str] | None = ...,
        port: int | None = ...,
        virtual_mac: bool | None = ...,
        interface: str | None = ...,
        router_id: int | None = ...,
        ipv6: bool | None = ...,
    ) -> None: ...

class ForwardSpec(_ForwardSpec):
    def __init__(
        self,
        *,
        port: int,
        protocol: Literal["tcp", "udp"] | None = ...,
        pools: Sequence[str] | None = ...,
        target_port: int | None = ...,
        proxy_protocol: bool | None = ...,
        allow_cidrs: Sequence[str] | None = ...,
    ) -> None: ...

class HetznerSpec(_HetznerSpec):
    def __init__(
        self,
        *,
        delete_protection: bool | None = ...,
        max_placement_groups: int | None = ...,
    ) -> None: ...

class Host(_Host):
    def __init__(
        self,
        *,
        address: Sequence[str] | Output[Any],
        user: str | Output[Any] | None = ...,
        port: int | Output[Any] | None = ...,
        jump: str | Output[Any] | None = ...,
        host_key: str | Output[Any] | None = ...,
        site: str | None = ...,
        site_address: str | Output[Any] | None = ...,
        nat: bool | None = ...,
        open_firewall: bool | None = ...,
        mesh_address: str | None = ...,
        generation: str | Output[Any] | int | None = ...,
        labels: Mapping[str, str] | None = ...,
        taints: Sequence[str] | None = ...,
    ) -> None: ...

class IngressSpec(_IngressSpec):
    def __init__(
        self,
        *,
        controller: Literal["traefik", "own", "none", "unmanaged"] | None = ...,
        pools: Sequence[str] | None = ...,
        http_port: int | None = ...,
        https_port: int | None = ...,
        proxy_protocol: bool | None = ...,
        allow_cidrs: Sequence[str] | None = ...,
        values: Mapping[str, Any] | None = ...,
    ) -> None: ...

class LetsEncrypt(_LetsEncrypt):
    def __init__(
        self,
        *,
        email: str,
        environment: Literal["production", "staging"] | None = ...,
    ) -> None: ...

class Listener(_Listener):
    def __init__(
        self,
        *,
        port: int,
        backends: Sequence[str],
        target_port: int | None = ...,
        allow_cidrs: Sequence[str] | None = ...,
        https_check: str | None = ...,
        thorough_check: str | None = ...,
        http_check: str | None = ...,
        proxy_protocol: bool | None = ...,
    ) -> None: ...

class Network(_Network):
    def __init__(
        self,
        *,
        mesh_cidr: str | None = ...,
        pod_cidr: str | None = ...,
        service_cidr: str | None = ...,
        mtu: int | None = ...,
        port: int | None = ...,
    ) -> None: ...

class Oidc(_Oidc):
    def __init__(
        self,
        *,
        issuer: str,
        client_id: str,
        username_claim: str | None = ...,
        groups_claim: str | None = ...,
        admin_groups: Sequence[str] | None = ...,
        required_claims: Mapping[str, str] | None = ...,
        scopes: Sequence[str] | None = ...,
        ca: str | None = ...,
    ) -> None: ...

class Pool(_Pool):
    def __init__(
        self,
        *,
        role: Literal["balancer", "server", "agent"],
        count: int | None = ...,
        type: str | None = ...,
        location: str | Sequence[str] | None = ...,
        without: Sequence[str] | None = ...,
        image: str | None = ...,
        mesh_block: int | None = ...,
        hosts: Mapping[str, _Host | Mapping[str, Any]] | Mapping[str, Host | Input[str] | Mapping[str, Any]] | None = ...,
        user: str | None = ...,
        port: int | None = ...,
        jump: str | None = ...,
        host_key: str | None = ...,
        site: str | None = ...,
        nat: bool | None = ...,
        open_firewall: bool | None = ...,
        labels: Mapping[str, str] | None = ...,
        taints: Sequence[str] | None = ...,
        k3s: Mapping[str, Any] | None = ...,
        setup: _Setup | Mapping[str, Any] | None = ...,
        allow_offline: bool | None = ...,
        airgap_images: bool | None = ...,
    ) -> None: ...

class RancherSpec(_RancherSpec):
    def __init__(
        self,
        *,
        hostname: str,
        tls: Literal["rancher", "letsEncrypt", "supplied"] | None = ...,
        lets_encrypt: _LetsEncrypt | Mapping[str, Any] | None = ...,
        version: str | None = ...,
        replicas: int | None = ...,
        cert_manager: bool | None = ...,
        ingress_class: str | None = ...,
        timeout: int | None = ...,
        values: Mapping[str, Any] | None = ...,
    ) -> None: ...

class Registries(_Registries):
    def __init__(
        self,
        *,
        mirrors: Mapping[str, Mapping[str, Any]] | None = ...,
        configs: Mapping[str, Mapping[str, Any]] | None = ...,
    ) -> None: ...

class S3Target(_S3Target):
    def __init__(
        self,
        *,
        bucket: str | Output[str],
        endpoint: str | None = ...,
        region: str | None = ...,
        folder: str | None = ...,
    ) -> None: ...

class Setup(_Setup):
    def __init__(
        self,
        *,
        packages: Sequence[str] | None = ...,
        files: Mapping[str, Mapping[str, Any]] | Mapping[str, str | Mapping[str, Any]] | None = ...,
        script: str | None = ...,
        sysctl: Mapping[str, str] | Mapping[str, str | int] | None = ...,
    ) -> None: ...
