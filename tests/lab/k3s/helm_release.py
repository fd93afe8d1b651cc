"""A Helm release: its objects, and its history in Secrets that have Helm's names and labels."""

import base64
import gzip
import json

from .objects import marked, new, path_of
from .process import Failure

_NAME = "meta.helm.sh/release-name"


class Release:
    def __init__(self, objects, name, namespace):
        self._objects = objects
        self.name = name
        self.namespace = namespace

    def _history(self):
        records = self._objects.list("v1", "Secret", self.namespace, f"owner%3Dhelm,name%3D{self.name}")
        return sorted(records, key=lambda record: int(record["metadata"]["labels"]["version"]))

    @property
    def status(self):
        history = self._history()
        return history[-1]["metadata"]["labels"]["status"] if history else None

    def set_status(self, status):
        self._label(self._history()[-1], status)

    def _label(self, record, status):
        self._objects.patch(record, {"metadata": {"labels": {"status": status}}})

    def _installed(self):
        """By path, every object that a revision may have left."""
        manifests = (json.loads(base64.b64decode(record["data"]["manifest"])) for record in self._history())
        return {path_of(item): item for manifest in manifests for item in manifest}

    def check_ownership(self, manifest):
        for item in manifest:
            present = self._objects.find(item)
            if present and present["metadata"].get("annotations", {}).get(_NAME) != self.name:
                what = f'{item["kind"]} "{item["metadata"]["name"]}"'
                raise Failure(f"{what} exists and cannot be imported into the current release")

    def roll_out(self, manifest, hooks, values, version):
        """From here on a failure leaves a failed release. `hooks` stands for whatever else the chart runs."""
        notes = {_NAME: self.name, "meta.helm.sh/release-namespace": self.namespace}
        manifest = [
            marked(item, annotations=notes, labels={"app.kubernetes.io/managed-by": "Helm"}) for item in manifest
        ]
        history, before = self._history(), self._installed()
        number = 1 + max((int(record["metadata"]["labels"]["version"]) for record in history), default=0)
        status = "pending-upgrade" if history else "pending-install"
        labels = {"labels": {"owner": "helm", "name": self.name, "version": str(number), "status": status}}
        record = new("v1", "Secret", f"sh.helm.release.v1.{self.name}.v{number}", self.namespace, labels)

        def packed(description):
            release = {
                "info": {"description": description},
                "config": values,
                "chart": {"metadata": {"version": version}},
            }
            return {"release": base64.b64encode(gzip.compress(json.dumps(release).encode())).decode()}

        texts = {"manifest": json.dumps(manifest), **packed("")}
        self._objects.create(record | {"type": "helm.sh/release.v1", "stringData": texts})
        try:
            for item in manifest:
                self._objects.put(item, before.pop(path_of(item), None))
            for item in before.values():
                self._objects.delete(item)
            hooks()
        except Failure as error:
            self._objects.patch(record, {"stringData": packed(f'Upgrade "{self.name}" failed: {error}')})
            self._label(record, "failed")
            raise
        for earlier in history:
            if earlier["metadata"]["labels"]["status"] == "deployed":
                self._label(earlier, "superseded")
        self._label(record, "deployed")

    def uninstall(self):
        for item in [*reversed(self._installed().values()), *self._history()]:
            self._objects.delete(item)
