"""hcloud.Firewall and hcloud.FirewallAttachment."""

import time
from typing import ClassVar

from hcloud import APIException
from hcloud.firewalls import Firewall as FirewallRef, FirewallResource, FirewallResourceLabelSelector, FirewallRule
from hcloud.servers import Server

from .client import ProviderError, find, wait
from .resource import Resource
from .schema import CIDRS, LABELS, NAME, Field, one_of, stored

DELETE_TRIES = 10
RULE = {
    "direction": Field(str, required=True, validate=one_of("in", "out")),
    "protocol": Field(str, required=True, validate=one_of("tcp", "udp", "icmp", "esp", "gre")),
    "port": Field(str),
    "sourceIps": CIDRS,
    "destinationIps": CIDRS,
    "description": Field(str),
}


class Firewall(Resource):
    collection = "firewalls"
    fields: ClassVar = {
        "name": NAME,
        "labels": LABELS,
        "rules": Field([Field(RULE)]),
        "applyTos": Field([Field({"server": Field(int), "labelSelector": Field(str)})], computed=True),
    }

    def describe(self, firewall, state):
        return {
            "name": firewall.name,
            "labels": firewall.labels,
            "rules": [
                {
                    "direction": rule.direction,
                    "protocol": rule.protocol,
                    "port": rule.port or "",
                    "sourceIps": rule.source_ips,
                    "destinationIps": rule.destination_ips,
                    "description": rule.description or "",
                }
                for rule in firewall.rules
            ],
            "applyTos": [
                {"server": 0, "labelSelector": ""} | {"server" if isinstance(target, int) else "labelSelector": target}
                for target in _targets_of(firewall)
            ],
        }

    def create(self, inputs, created):
        answer = self.api.create(inputs["name"], _rules(inputs), inputs.get("labels"), _resources(_apply_tos(inputs)))
        wait(*answer.actions)
        created(answer.firewall.id)

    def update(self, firewall, inputs, changed):
        self.rename(firewall, inputs, changed)
        if "rules" in changed:
            wait(*firewall.set_rules(_rules(inputs)))
        if "applyTos" in changed:
            _retarget(firewall, _apply_tos(inputs))

    def delete(self, id_, state):
        if not (firewall := find(self.api, id_)):
            return
        _retarget(firewall, [])
        for attempt in range(1, DELETE_TRIES + 1):
            try:
                firewall.delete()
                return
            except APIException as error:
                if error.code != "resource_in_use" or attempt == DELETE_TRIES:
                    raise
                time.sleep(1)


class FirewallAttachment(Resource):
    """It owns all of its firewall's targets, so two of them for one firewall fight."""

    collection = "firewalls"
    fields: ClassVar = {
        "firewallId": Field(int, required=True, replaces=True),
        "serverIds": Field([Field(int)]),
        "labelSelectors": Field([Field(str)]),
    }

    def describe(self, firewall, state):
        targets = _targets_of(firewall)
        return {
            "firewallId": firewall.id,
            "serverIds": [target for target in targets if isinstance(target, int)],
            "labelSelectors": [target for target in targets if isinstance(target, str)],
        }

    def create(self, inputs, created):
        self._change(self.api.apply_to_resources, inputs, tolerated="firewall_already_applied")
        created(inputs["firewallId"])

    def update(self, firewall, inputs, changed):
        _retarget(firewall, _attached(inputs))

    def delete(self, id_, state):
        self._change(self.api.remove_from_resources, state, tolerated="firewall_already_removed")

    def _change(self, request, values, tolerated):
        try:
            wait(*request(FirewallRef(id=values["firewallId"]), _resources(_attached(values))))
        except APIException as error:
            if error.code != tolerated:
                raise


def _rules(inputs):
    return [
        FirewallRule(
            direction=rule["direction"],
            protocol=rule["protocol"],
            port=rule["port"] or None,
            source_ips=sorted(set(rule["sourceIps"] or [])),
            destination_ips=sorted(set(rule["destinationIps"] or [])),
            description=rule["description"] or None,
        )
        for rule in stored(Firewall.fields["rules"], inputs.get("rules", []))
    ]


# A target is a server's id or a label selector.


def _apply_tos(inputs):
    return [entry.get("labelSelector") or entry.get("server", 0) for entry in inputs.get("applyTos", [])]


def _attached(values):
    targets = [*values.get("serverIds", []), *values.get("labelSelectors", [])]
    if not targets:
        raise ProviderError("no resources referenced")
    return targets


def _targets_of(firewall):
    return [entry.server.id if entry.server else entry.label_selector.selector for entry in firewall.applied_to]


def _resources(targets):
    return [
        FirewallResource("server", server=Server(id=target))
        if isinstance(target, int)
        else FirewallResource("label_selector", label_selector=FirewallResourceLabelSelector(target))
        for target in dict.fromkeys(targets)
    ]


def _retarget(firewall, wanted):
    has = _targets_of(firewall)
    if surplus := [target for target in has if target not in wanted]:
        wait(*firewall.remove_from_resources(_resources(surplus)))
    if missing := [target for target in wanted if target not in has]:
        wait(*firewall.apply_to_resources(_resources(missing)))
