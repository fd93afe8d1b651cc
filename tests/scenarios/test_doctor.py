"""`check`, `doctor`, `kubeconfig` and `ssh` on stacks/Pulumi.lab.yaml, from blank hosts through fault after fault."""

import json

import pytest

from tests.scenarios.deployment import new_private_key
from tests.scenarios.doctor_faults import BALANCERS, FAULTS, SERVERS, await_findings, diagnose, examine

pytestmark = [pytest.mark.lab, pytest.mark.full]

HOSTS = ["agent-1", "agent-2", *BALANCERS, *SERVERS]
OUR_FILES = "find /var/lib/k3mesh /etc /usr/local -type f -printf '%p %T@ %s\\n' 2>/dev/null | sort | sha256sum"


def k3mesh(site, *argv, status=0, **options):
    run = site.lab.run("k3mesh", *argv, check=False, **options)
    assert run.returncode == status, run.stdout + run.stderr
    assert "Traceback" not in run.stderr, run.stderr
    return run


def traces(site):
    """Whatever a command that changes nothing must leave as it is."""
    operator = site.lab.operator
    return (
        {host: site.out(host, OUR_FILES) for host in HOSTS},
        (operator.home / ".ssh/known_hosts").read_text(),
        operator.state_file.read_text(),
        list((site.lab.folder / "tmp").glob("k3mesh-*")),
    )


def test_check_names_what_would_stop_the_first_up_and_changes_nothing(site):
    site.lab.use_stack("lab")
    with site.edit() as cluster:
        cluster["pools"]["agent"]["hosts"]["agent-1"]["jump"] = "root@192.0.2.22"
    site.lab.sh("server-1", "touch /usr/local/bin/k3s")
    before = traces(site)

    verdict = json.loads(k3mesh(site, "check", site.lab.stack_file, "--json", status=1).stdout)

    assert [problem["host"] for problem in verdict["problems"]] == ["server-1"]
    assert "it has a k3s or Kubernetes that is not this cluster's" in verdict["problems"][0]["message"]
    assert traces(site) == before
    site.lab.use_stack("lab")


def test_after_a_first_up_that_failed_doctor_says_how_far_it_got(site):
    site.failing_up()
    assert "stopped before its preflight phase" in k3mesh(site, "doctor", status=2).stderr
    site.lab.sh("server-1", "rm /usr/local/bin/k3s")
    assert "All 7 hosts are fit" in k3mesh(site, "check").stdout


def test_doctor_finds_nothing_on_a_new_cluster_and_changes_nothing(site):
    site.set_secret("sshPrivateKey", new_private_key())
    site.up()
    before = traces(site)

    report = examine(site)
    shown = k3mesh(site, "doctor").stdout

    print(shown)
    assert report["findings"] == []
    assert report["etcd"] == dict.fromkeys(SERVERS, "voter")
    assert report["address"]["holders"] == [site.holder("192.0.2.100", *BALANCERS)]
    assert [path["mtu"] for paths in report["mesh"]["paths"].values() for path in paths.values()] == [1420] * 42
    assert "The cluster lab is healthy." in shown
    assert traces(site) == before


def test_check_knows_a_deployed_stacks_own_hosts_and_keys(site):
    own_key = site.lab.operator.home / ".ssh/id_ed25519"
    away = own_key.rename(own_key.with_name("away"))
    # The jump host, too, now opens only to sshPrivateKey.
    with site.edit() as cluster:
        cluster["pools"]["agent"]["hosts"]["agent-1"]["jump"] = "root@192.0.2.22"
    try:
        assert "All 7 hosts are fit" in k3mesh(site, "check").stdout
        assert k3mesh(site, "ssh", "agent-2", "whoami").stdout == "ops\n"
    finally:
        away.rename(own_key)
        with site.edit() as cluster:
            del cluster["pools"]["agent"]["hosts"]["agent-1"]["jump"]
    as_another = k3mesh(site, "check", site.lab.stack_file, "--stack", "another", status=1).stdout
    assert as_another.count("of another cluster") == len(HOSTS)


def test_ssh_passes_on_words_input_status_and_a_terminal_and_leaves_no_key(site):
    assert k3mesh(site, "ssh", "LB-1", "--stack", "lab", "sh", "-c", "cat; exit 7", input="in", status=7).stdout == "in"
    assert json.loads(k3mesh(site, "ssh", "--json", "lb-2", "echo a | tr a b").stdout)["stdout"] == "b\n"
    assert "/dev/pts/" in site.lab.run("script", "-qec", "k3mesh ssh lb-1 tty", "/dev/null", input="").stdout
    assert "Did you mean server-1?" in k3mesh(site, "ssh", "sever-1", status=255).stderr
    # The last up's receipt for the guards of VMs stays, and holds no secret.
    assert [path for path in (site.lab.folder / "tmp").glob("k3mesh-*") if "-retired-" not in path.name] == []


def test_kubectl_works_with_the_merged_context(site):
    file = site.lab.operator.home / "merged"
    site.lab.run("kubectl", f"--kubeconfig={file}", "config", "set-cluster", "lab", "--server=https://192.0.2.99")
    k3mesh(site, "kubeconfig", "--file", file)
    assert site.lab.run("kubectl", f"--kubeconfig={file}", "get", "nodes").stdout.count(" Ready ") == 5
    assert "https://192.0.2.99" in file.read_text()


@pytest.mark.parametrize("name", FAULTS)
def test_doctor_names_the_fault_and_nothing_else(site, name):
    diagnose(site, FAULTS[name])


def test_a_lost_quorum_is_named_beside_the_dead_servers_and_no_secret_was_shown(site):
    for server in SERVERS[1:]:
        site.lab.kill(server)
    expected = [("host-down", ["server-2"]), ("host-down", ["server-3"]), ("etcd-no-quorum", ["server-2", "server-3"])]
    await_findings(site, expected)
    shown = k3mesh(site, "doctor", status=1).stdout
    print(shown)
    outputs = site.outputs()
    for token in ("serverToken", "agentToken"):
        assert outputs[token].rpartition(":")[2] not in shown + site.transcript.read_text()
