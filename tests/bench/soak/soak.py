"""Takes the soak's steps, and checks that no write is lost, no second cluster appears and `doctor` ends clean."""

import json
import subprocess
import time
from contextlib import ExitStack, suppress

from tests.bench.soak.steps import FIRST, SPARES, Edit, Fault, Operation, script
from tests.lab.shell import say
from tests.lab.wait import Timeout, until
from tests.scenarios.deployment import UP, cluster_of, descendants, hosts, kill

ROLES = {"lb": "balancer", "server": "server", "agent": "agent"}
# Otherwise each reboot waits 90 s for pods that ignore SIGTERM.
SHORT_SHUTDOWN = """mkdir -p /run/systemd/system.conf.d
printf '[Manager]\\nDefaultTimeoutStopSec=3s\\n' > /run/systemd/system.conf.d/soak.conf
systemctl daemon-reload"""
# Up to twelve hosts share the machine, and one that answers late would be taken for frozen.
DOCTOR = ("k3mesh", "doctor", "--json", "--timeout=15")
IDENTITY = "k3s kubectl --request-timeout=3s get namespace kube-system -o jsonpath={.metadata.uid}"


def pools_of(names):
    return {pool: hosts(ROLES[pool], *((name, SPARES[pool][name]) for name in names[pool])) for pool in names}


class Soak:
    def __init__(self, site):
        self.site, self.lab = site, site.lab
        self.lasting = ExitStack()
        self.authorities, self.identities = set(), set()
        self.failed_ups = 0

    def strike(self, fault):
        """Returns what fixes it."""
        lab, host, fix = self.lab, fault.host, ExitStack()
        match fault.kind:
            case "kill":
                lab.kill(host)
                fix.callback(lab.boot, host)
            case "freeze":
                lab.freeze(host)
                fix.callback(lab.thaw, host)
            case "partition":
                lab.faults.partition(host, True)
                fix.callback(lab.faults.partition, host, False)
            case "reboot":
                lab.sh(host, SHORT_SHUTDOWN)
                lab.reboot(host)
        return fix

    def suffer(self, fault):
        fix = self.strike(fault)
        time.sleep(fault.seconds)
        self.lasting.close()
        self.lasting = fix
        if not fault.overlaps:
            fix.close()

    def edit(self, edit):
        """Hosts are back first, but nobody waits for the cluster to recover."""
        self.lasting.close()
        self.site.set(pools=pools_of(edit.pools))
        self.kill_up(edit.killed_after, *edit.flags) if edit.killed_after else self.up(*edit.flags)

    def operate(self, operation):
        """On a cluster that has recovered, with its last edit applied."""
        self.lasting.close()
        self.up()
        self.findings()
        if operation.kind == "restore":
            for server in operation.hosts:
                self.lab.sh(server, "systemctl stop k3s")
            self.lab.run("k3mesh", "restore", "--yes")
        else:
            self.lab.sh(*operation.hosts, SHORT_SHUTDOWN)
            self.lab.run("k3mesh", "reboot", *operation.hosts)
        self.look_for_second_cluster(ask=True)

    def up(self, *flags):
        """One that fails must have done no harm, and the next must succeed."""
        try:
            self.site.up(*flags)
        except AssertionError as failure:
            self.failed_ups += 1
            say(f"up failed, and is run again: {str(failure).partition('Diagnostics:')[2][:1500]}")
            self.site.up()
        self.look_for_second_cluster(ask=True)

    def kill_up(self, seconds, *flags):
        with self.site.transcript.open("a") as log, self.lab.popen(*UP, *flags, stdout=log) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            for pid in [process.pid, *descendants(process.pid)] if process.poll() is None else ():
                kill(pid)
        self.lab.run("pulumi", "cancel", "--yes")

    def look_for_second_cluster(self, ask=False):
        """On every disk, whether its host is in the plan or not. Servers are asked only while none is struck."""
        for name in (name for name in self.lab.host_names() if name in SPARES["server"]):
            with suppress(FileNotFoundError):
                authority = self.lab.host(name).disk.folder / "rancher/k3s/server/tls/server-ca.crt"
                self.authorities |= {authority.read_text()} - {""}
            if ask:
                self.identities |= {self.lab.sh(name, IDENTITY, check=False).stdout} - {""}

    def findings(self):
        """Nodes and pods take a while to be Ready again, so it is asked until it finds nothing."""
        found = []

        def clean():
            found[:] = json.loads(self.lab.run(*DOCTOR, check=False).stdout)["findings"]
            return not found

        with suppress(Timeout):
            until(clean, 180, "doctor to find nothing", 5)
        return found


def measure(site, figures, options, first=FIRST):
    site.lab.use_stack(cluster_of("soak", **pools_of(first)))
    soak, start = Soak(site), time.time()
    soak.up()
    with site.writer() as acknowledged:
        for number, step in enumerate(script(options.seed, options.steps, first), 1):
            say(f"{time.strftime('%T')} step {number}: {step}")
            {Fault: soak.suffer, Edit: soak.edit, Operation: soak.operate}[type(step)](step)
            soak.look_for_second_cluster()
        soak.lasting.close()
        soak.up()
        findings = soak.findings()
    for finding in findings:
        say(f"doctor: {finding}")
    written, name = (
        acknowledged(),
        f"Soak{' on three' * ('lb' not in first)}, seed {options.seed}, {options.steps} steps",
    )
    # Each server's own copy, since a fork would keep the CA and the identity.
    servers = site.lab.cluster["pools"]["server"]["hosts"]
    listing = "k3s kubectl get configmaps -l written -o jsonpath={..metadata.name}"
    lost = {write for server in servers for write in written - set(site.out(server, listing).split())}
    figures.record(f"{name}: duration", "min", (time.time() - start) / 60)
    figures.record(f"{name}: acknowledged writes", "", len(written))
    figures.record(f"{name}: writes lost", "", len(lost), most=0)
    figures.record(f"{name}: clusters seen", "", max(len(soak.authorities), len(soak.identities)), most=1)
    figures.record(f"{name}: ups that had to be run again", "", soak.failed_ups)
    figures.record(f"{name}: findings of doctor at the end", "", len(findings), most=0)
