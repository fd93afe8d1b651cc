"""The command line behind scripts/lab."""

import os
import shutil
import signal
import subprocess
import sys

from tests.lab import stack
from tests.lab.lab import CLUSTER, Lab, current_name, stack_config
from tests.lab.operator import kubernetes_plugin, real_plugin
from tests.lab.sandbox import remove_abandoned
from tests.lab.shell import LabError, say
from tests.lab.toolchain import programs

HELP = """\
usage: scripts/lab COMMAND

  up [STACK]      boot the hosts of stacks/Pulumi.STACK.yaml (default: lab) and run `pulumi up`
  down            remove the lab and everything in it
  run CMD...      run a command as the operator, with pulumi, kubectl and k3mesh set up
  ssh HOST [CMD]  log in to a host
  kill HOST       cut a host's power
  boot HOST       power a host on, or create one that the stack file newly names
  freeze HOST     hang a host
  thaw HOST       let it go on
  wipe HOST       boot a host from a blank disk, with a new SSH host key

It needs root on Linux. docs/lab.md has the rest."""

NEXT = """
Things to try:
  scripts/lab run kubectl run hello --image=lab/busybox:1 -- sh -c 'echo hello; sleep 3600'
  scripts/lab run kubectl logs hello
  scripts/lab kill {victim}
  scripts/lab run kubectl get nodes
  scripts/lab boot {victim}
  scripts/lab ssh {victim}
  scripts/lab down

To change the cluster, edit {stack_file}
and run `scripts/lab run pulumi up`."""

HOST_VERBS = {"kill": "is off", "boot": "is up", "freeze": "is frozen", "thaw": "is running", "wipe": "is blank and up"}


def up(name="lab"):
    lab = Lab(current_name())
    config = stack_config(name)
    if lab.running() and lab.stack_name not in (None, name):
        raise LabError(f"the lab is running the stack {lab.stack_name!r}; run `scripts/lab down` first")
    programs.pulumi()
    kubernetes_plugin()
    if not lab.running():
        lab.down()
        lab = Lab.start(lab.name)
    describe_parts(lab, config.get(CLUSTER, {}))
    # On a live lab the copy of the stack file is the user's, and is kept.
    if not (lab.folder / "stack-ready").exists():
        lab.use_stack(name, boot=False)
        (lab.folder / "stack-ready").touch()
    if hosts := [host.name for host in stack.existing_hosts(lab.cluster)]:
        say(f"booting {', '.join(hosts)}")
        lab.boot_stack()
        for host in hosts:
            lab.boot(host)
    say("running pulumi up")
    if status := show(lab, "pulumi", "up", "--yes"):
        say(
            "pulumi up failed. The lab is still running: look around, run `scripts/lab up` again, or `scripts/lab down`"
        )
        return status
    print(flush=True)
    status = show(lab, "kubectl", "get", "nodes")
    print(NEXT.format(victim=a_host_to_kill(lab.cluster), stack_file=lab.stack_file))
    return status


def describe_parts(lab, cluster):
    real = ["the Pulumi CLI", "its Kubernetes plugin", "systemd", "sshd", "WireGuard", "HAProxy", "keepalived"]
    real += ["nftables", "etcd", "Kubernetes", "Traefik", "CoreDNS"]
    stand_ins = []
    (real if lab.mirror.real else stand_ins).extend(["k3s", "Helm and its charts"])
    (real if real_plugin("command") else stand_ins).append("the pulumi-command plugin")
    if stack.hetzner_pools(cluster):
        (real if real_plugin("hcloud") else stand_ins).append("the pulumi-hcloud plugin")
        stand_ins.append("Hetzner's API")
    say(f"real: {', '.join(real)}")
    say(f"stand-ins: {', '.join(stand_ins) or 'none'}")


def a_host_to_kill(cluster):
    """A balancer, if there is one."""
    name, pool = min(cluster["pools"].items(), key=lambda item: item[1].get("role") != "balancer")
    return next(iter(pool.get("hosts") or [f"{name}-1"]))


def show(lab, *argv):
    """Run a command on this terminal. Ctrl-C is for the command to handle."""
    command, environment = lab.operator.command(argv)
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.run(command, env=environment).returncode
    finally:
        signal.signal(signal.SIGINT, previous)


def become(lab, argv):
    """Replace this process, so that streams, signals and the exit status are the command's own."""
    command, environment = lab.operator.command(argv)
    if "/" not in argv[0] and not shutil.which(argv[0], path=environment["PATH"]):
        say(f"{argv[0]}: command not found")
        return 127
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    return os.execve(command[0], command, environment)


def down():
    lab = Lab(current_name())
    existed = lab.folder.exists()
    lab.down()
    remove_abandoned()
    say("removed" if existed else "no lab was running")


def dispatch(arguments):
    match arguments:
        case ["help" | "-h" | "--help"] | [_, "-h" | "--help"]:
            print(HELP)
        case ["up", *name] if len(name) <= 1:
            return up(*name)
        case ["down"]:
            down()
        case ["run", "--", program, *rest] | ["run", program, *rest]:
            return become(Lab.attach(), [program, *rest])
        case ["ssh", host, *command]:
            lab = Lab.attach()
            return become(lab, [*lab.ssh_command(host), *command])
        case [verb, host] if verb in HOST_VERBS:
            getattr(Lab.attach(), verb)(host)
            say(f"{host} {HOST_VERBS[verb]}")
        case []:
            print(HELP, file=sys.stderr)
            return 2
        case [verb, *_]:
            usage = [line.strip().split("  ")[0] for line in HELP.splitlines() if line.startswith(f"  {verb} ")]
            say(f"usage: scripts/lab {usage[0]}" if usage else f"no command is named {verb!r}; see `scripts/lab help`")
            return 2
    return 0


def main():
    try:
        return dispatch(sys.argv[1:])
    except (LabError, OSError) as error:
        say(error)
        return 1
    except KeyboardInterrupt:
        say("interrupted; `scripts/lab down` removes whatever was started")
        return 130


if __name__ == "__main__":
    sys.exit(main())
