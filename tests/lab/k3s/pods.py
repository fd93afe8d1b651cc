"""What the packaged components' pods share. They run the one image there is, with programs mounted from the host."""

from . import paths

IMAGE = "lab/busybox:1"
BUNDLE = [str(paths.BUNDLE)]
LIBRARIES = ["/lib", "/lib64"]
ON_SERVERS_TOO = [
    {"key": "CriticalAddonsOnly", "operator": "Exists"},
    {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"},
]
CONFINED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": True}


def with_host_folders(spec, folders):
    """The pod's spec, with the image and those folders in every container."""
    named = {"lab" + folder.replace("/", "-"): folder for folder in folders}
    mounts = [{"name": name, "mountPath": folder, "readOnly": True} for name, folder in named.items()]
    volumes = [{"name": name, "hostPath": {"path": folder}} for name, folder in named.items()]
    containers = [
        container | {"image": IMAGE, "volumeMounts": container.get("volumeMounts", []) + mounts}
        for container in spec["containers"]
    ]
    return spec | {"containers": containers, "volumes": spec.get("volumes", []) + volumes}


def environment(**variables):
    return [{"name": name, "value": str(value)} for name, value in variables.items()]
