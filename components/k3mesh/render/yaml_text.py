"""YAML for Helm and kubectl, which take more unquoted words for numbers and booleans than PyYAML does."""

from typing import Any

import yaml

from k3mesh.spec import go_yaml


class GoDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # No more is quoted than must be, since changed bytes roll pods.
        misread = data in go_yaml.OLD_BOOLEANS or go_yaml.number(data) is not None
        return self.represent_scalar("tag:yaml.org,2002:str", data, "'" if misread else None)


GoDumper.add_representer(str, GoDumper.represent_str)


def yaml_text(value: Any, **options: Any) -> str:
    return str(yaml.dump(value, Dumper=GoDumper, **options))
