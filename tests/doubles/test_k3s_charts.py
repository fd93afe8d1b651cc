"""What the k3s stand-in makes of chart values, HelmCharts, Services and registries.yaml, without a host."""

import base64
import tomllib

import pytest
import yaml

from tests.lab.k3s import helm_jobs, objects, packaged, registries, servicelb, traefik_chart, traefik_values
from tests.lab.k3s.process import Failure, Fatal

PACKAGED = yaml.safe_load(packaged.traefik_chart()["spec"]["valuesContent"])


def render(text="{}"):
    values = traefik_values.resolve([PACKAGED, yaml.safe_load(text)])
    return {item["kind"]: item.get("spec") for item in traefik_chart.render(values, "kube-system")}


def arguments(text):
    return render(text)["Deployment"]["template"]["spec"]["containers"][0]["args"]


def test_by_default_traefik_is_one_pod_behind_a_load_balancer():
    specs = render()
    assert specs["Deployment"]["replicas"] == 1
    assert specs["Service"]["type"] == "LoadBalancer"
    assert [port["port"] for port in specs["Service"]["ports"]] == [80, 443]


def test_the_service_takes_its_type_from_its_spec_alone():
    assert render("service: {type: ClusterIP}")["Service"]["type"] == "LoadBalancer"
    service = render("{service: {spec: {type: NodePort}}, ports: {web: {nodePort: 30080}}}")["Service"]
    assert (service["type"], service["ipFamilyPolicy"]) == ("NodePort", "PreferDualStack")
    assert [port.get("nodePort") for port in service["ports"]] == [30080, None]


def test_mappings_merge_lists_replace_and_null_removes():
    specs = render("""
        deployment: {kind: DaemonSet}
        tolerations: [{operator: Exists}]
        ports: {web: {hostPort: 80}, websecure: null}
    """)
    pod = specs["DaemonSet"]["template"]["spec"]
    assert "Deployment" not in specs
    assert pod["tolerations"] == [{"operator": "Exists"}]
    ports = {port["containerPort"]: port.get("hostPort") for port in pod["containers"][0]["ports"]}
    assert ports == {8000: 80, 8080: None, 9100: None}
    assert specs["DaemonSet"]["updateStrategy"]["rollingUpdate"] == {"maxUnavailable": 0, "maxSurge": 1}


@pytest.mark.parametrize(
    ("web", "argument"),
    [
        ("proxyProtocol: {trustedIPs: [10.0.0.1, 10.0.0.2]}", "proxyProtocol.trustedIPs=10.0.0.1,10.0.0.2"),
        ("forwardedHeaders: {insecure: true}", "forwardedHeaders.insecure=true"),
        ("transport: {respondingTimeouts: {readTimeout: 0}}", "transport.respondingTimeouts.readTimeout=0"),
        ("transport: {lifeCycle: {graceTimeOut: 5s}}", "transport.lifeCycle.graceTimeOut=5s"),
        ("http: {redirections: {entryPoint: {to: websecure}}}", "http.redirections.entryPoint.to=:443"),
    ],
)
def test_a_ports_values_become_arguments(web, argument):
    assert f"--entryPoints.web.{argument}" in arguments(f"ports: {{web: {{{web}}}}}")


def test_a_fixed_address_does_not_switch_the_published_service_off():
    def endpoints(more):
        words = arguments(f"providers: {{kubernetesIngress: {{ingressEndpoint: {{ip: 192.0.2.9}}, {more}}}}}")
        return [word.partition("ingressendpoint.")[2] for word in words if "ingressendpoint" in word]

    assert endpoints("") == ["publishedservice=kube-system/traefik", "ip=192.0.2.9"]
    assert endpoints("publishedService: {enabled: false}") == ["ip=192.0.2.9"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hostNetwork: true", "hostNetwork: unknown key"),
        ("ports: {websecure: {tls: {enabled: true}}}", "ports.websecure.tls: unknown key"),
        ("ports: {web: {expose: true}}", "ports.web.expose: want a mapping"),
        ("ports: {web: {hostPort: '80'}}", "ports.web.hostPort: got str, want int"),
        ("ports: {more: {hostPort: 81}}", "ports.more.port: must be set"),
        ("deployment: {kind: StatefulSet}", "deployment.kind: want one of"),
        ("image: {tag: '3.0.0'}", "image.tag: want one of"),
        ("ports: {web: {http: {redirections: {entryPoint: {to: nowhere}}}}}", "entryPoint not found"),
        ("{deployment: {kind: DaemonSet}, additionalArguments: [--x.acme.email=a]}", "ACME"),
    ],
)
def test_a_value_is_refused_rather_than_ignored(text, message):
    with pytest.raises(Failure, match=message):
        render(text)


def job_template(config=None, secret=None, **spec):
    chart = objects.new("helm.cattle.io/v1", "HelmChart", "app", "apps", {"uid": "1"}, spec={"chart": "app"} | spec)
    config = {"kind": "HelmChartConfig", "spec": config} if config else {}
    secrets = [{"data": {"all": base64.b64encode(secret).decode()}}] if secret else []
    return helm_jobs.plan(chart, config, secrets)[0]["spec"]["template"]


def test_every_source_of_values_changes_the_hash_and_the_version_does_not():
    def digest(**changes):
        return job_template(**changes)["metadata"]["annotations"][helm_jobs.HASH]

    changes = [{}, {"valuesContent": "a: 1"}, {"values": {"a": 1}}, {"config": {"values": {"a": 1}}}, {"secret": b"a"}]
    assert len({digest(**change) for change in changes}) == len(changes)
    assert digest(version="2") == digest()
    assert job_template(version="2") != job_template()


def test_a_config_outranks_its_chart_in_values_and_in_failure_policy():
    config = {"valuesContent": "a: 2", "failurePolicy": "reinstall"}
    secrets = [{"name": "mine", "keys": ["secret"]}]
    pod = job_template(config, valuesContent="a: 1", valuesSecrets=secrets, failurePolicy="abort")["spec"]
    items = [item for source in pod["volumes"][0]["projected"]["sources"] for item in source["secret"]["items"]]
    order = [item["key"] for item in sorted(items, key=lambda item: item["path"])]
    assert order == ["HelmChartValuesContent", "secret", "HelmChartConfigValuesContent"]
    assert {"name": "FAILURE_POLICY", "value": "reinstall"} in pod["containers"][0]["env"]


def test_only_a_bootstrap_job_tolerates_a_taint():
    assert "tolerations" not in job_template()["spec"]
    assert job_template(bootstrap=True)["spec"]["tolerations"]


def test_an_upgrade_removes_only_what_the_last_version_set():
    assert objects.with_removals({"a": {"b": 1, "c": 1}}, {"a": {"b": 2}}) == {"a": {"b": 2, "c": None}}


def test_servicelb_publishes_external_addresses_if_any_node_has_one():
    def node(**addresses):
        return {"status": {"addresses": [{"type": kind, "address": text} for kind, text in addresses.items()]}}

    inside = node(InternalIP="10.0.0.1")
    assert servicelb.addresses([inside]) == ["10.0.0.1"]
    assert servicelb.addresses([inside, node(InternalIP="10.0.0.2", ExternalIP="192.0.2.2")]) == ["192.0.2.2"]


def test_registries_become_containerds_configuration(tmp_path):
    (tmp_path / "registries.yaml").write_text("""
        mirrors: {docker.io: {endpoint: [mirror.example, "http://other.example/cache"]}}
        configs: {mirror.example: {auth: {username: me, password: 'p"w'}, tls: {ca_file: /ca.crt}}}
    """)
    mirrors, configs = registries.load(tmp_path / "registries.yaml")
    assert tomllib.loads(registries.hosts_files(mirrors, configs)["docker.io"]) == {
        "server": "https://registry-1.docker.io/v2",
        "host": {
            "https://mirror.example/v2": {"capabilities": ["pull", "resolve"], "ca": "/ca.crt"},
            "http://other.example/cache": {"capabilities": ["pull", "resolve"], "override_path": True},
        },
    }
    cri = tomllib.loads(registries.credentials(configs))["plugins"]["io.containerd.grpc.v1.cri"]
    assert cri["registry"]["configs"] == {"mirror.example": {"auth": {"username": "me", "password": 'p"w'}}}


@pytest.mark.parametrize(
    "text", ["configs: {a: {auth: {password: 'hunter2}}}", "configs: {a: {password: hunter2}}", "mirrors: [hunter2]"]
)
def test_malformed_registries_stop_k3s_without_quoting_them(tmp_path, text):
    (tmp_path / "registries.yaml").write_text(text)
    with pytest.raises(Fatal) as refusal:
        registries.load(tmp_path / "registries.yaml")
    assert "hunter2" not in str(refusal.value)
