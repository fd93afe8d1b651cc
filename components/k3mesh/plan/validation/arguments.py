"""Each item of kubelet-arg and its kin, on its own: its name, its spelling and its value."""

import difflib
import re
from collections.abc import Iterator, Sequence

from k3mesh.plan.flags import Argument, split_argument
from k3mesh.plan.validation.argument_table import ARGUMENTS, REMOVED
from k3mesh.plan.validation.argument_values import form_of, go_bool
from k3mesh.plan.validation.findings import Caution, Finding
from k3mesh.spec.base import fold
from k3mesh.spec.problems import Problem, closest
from k3mesh.spec.values import shown

_ENDS_THE_PROGRAM = ("help", "version", "cleanup", "init-only", "write-config-to")
# Its table is the controller manager's, which has the arguments that people give it, but not all.
_PARTLY_KNOWN = "kube-cloud-controller-manager-arg"
# So alike that it is a slip of the finger, not an argument that the table lacks.
_TYPO = 0.93


def argument_findings(flag: str, path: str, items: Sequence[str], minor: int) -> Iterator[Finding]:
    """`minor` is that of the cluster's Kubernetes version."""
    head: Argument | None = None
    for item in items:
        argument = split_argument(flag, item)
        if head and argument.name not in ARGUMENTS[flag] and _continues(flag, head, item):
            head = head._replace(value=f"{head.value},{item}")
            text = f"{shown(item)} is part of {head.name}, but YAML split the list at the comma. Put it in quotes"
            yield Problem(path, f'{text}: "{head.name}={head.value}"')
            continue
        head = argument if argument.value and ARGUMENTS[flag].get(argument.name) == "list" else None
        if finding := _name_finding(flag, path, item, argument, minor):
            yield finding
        elif argument.name in ARGUMENTS[flag]:
            yield from _value_findings(flag, path, argument)


def _continues(flag: str, head: Argument, item: str) -> bool:
    if form := form_of(flag, head.name, "list"):
        return not item.startswith("--") and bool(form.fits(item))
    return "=" not in item and not item.startswith("--")


def _name_finding(flag: str, path: str, item: str, argument: Argument, minor: int) -> Finding | None:
    table, name, program = ARGUMENTS[flag], argument.name, flag.removesuffix("-arg")
    if any(minor >= since and name in names.split() for since, names in REMOVED.get(flag, {}).items()):
        return Problem(path, f"{program} 1.{minor} no longer has {name}, and would not start. Remove it.")
    if flag == "etcd-arg":
        text = f"etcd has no setting {shown(name)} that k3mesh knows, and ignores unknown ones. {_advice(name, flag)}"
        return None if name in table else Caution(path, text)
    if name in _ENDS_THE_PROGRAM and go_bool("true" if argument.value is None else argument.value) is not False:
        return Problem(path, f"{name} makes {program} exit, and k3s with it. Remove it.")
    if name in table:
        dashes = len(item) - len(item.lstrip("-"))
        return Problem(path, f"{name} has an odd number of dashes before it. Remove them.") if dashes % 2 else None
    first_word = re.split(r"[\s:]", name)[0]
    meant = next((known for known in table if fold(known) == fold(first_word)), None)
    if meant := meant or next(iter(difflib.get_close_matches(name[:100], table, n=1, cutoff=_TYPO)), None):
        return Problem(path, f"{program} has no argument {shown(name)}, and would not start. Write {meant}=VALUE.")
    text = f"{program} has no argument {shown(name)} that k3mesh knows, and an unknown one stops k3s."
    return None if flag == _PARTLY_KNOWN else Caution(path, f"{text} {_advice(name, flag)}")


def _advice(name: str, flag: str) -> str:
    if owners := [other for other in ARGUMENTS if name in ARGUMENTS[other]]:
        return f"Did you mean it for {owners[0]}?"
    meant = closest(name, ARGUMENTS[flag])
    return f"Did you mean {meant}?" if meant else "Check its name."


def _value_findings(flag: str, path: str, argument: Argument) -> Iterator[Finding]:
    name, value, kind = argument.name, argument.value, ARGUMENTS[flag][argument.name]
    if value is None:
        if flag == "etcd-arg":
            yield Caution(path, f"k3s ignores {name}, since it has no value. Write {name}=VALUE.")
        elif kind != "bool":
            yield Problem(path, f"{name} has no value. Write {name}=VALUE.")
        return
    form = form_of(flag, name, kind)
    if form and form.fits(value):
        return
    further = [word for word in re.findall(r"[,\s]-{0,2}([a-z][\w-]+)=", value) if word in ARGUMENTS[flag]]
    if further and (form or kind != "list"):
        yield Problem(path, f"{further[0]} is inside the value of {name}. Make each argument an item of a list.")
    elif form:
        yield Problem(path, f"{name} cannot be {shown(value)}. It must be {form.wanted}.")
