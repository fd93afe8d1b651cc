"""A real S3 server, SeaweedFS, beside the release mirror."""

import json
import sys

from tests.lab.shell import write
from tests.lab.toolchain import programs
from tests.lab.wait import until

URL, ACCESS_KEY, SECRET_KEY = "http://198.51.100.2:8333", "an-access-key", "a-secret: #key"
_CALL = f"""
import boto3, json, sys
keys = dict(aws_access_key_id={ACCESS_KEY!r}, aws_secret_access_key={SECRET_KEY!r})
client = boto3.client("s3", endpoint_url={URL!r}, **keys)
print(json.dumps(getattr(client, sys.argv[1])(**json.loads(sys.argv[2])), default=str))
"""


class ObjectStore:
    def __init__(self, lab):
        self._lab, folder = lab, lab.folder / "object-store"
        if not lab.spawned("s3"):
            keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
            identity = {"name": "k3s", "credentials": [keys], "actions": ["Admin", "Read", "List", "Write"]}
            write(config := folder / "s3.json", json.dumps({"identities": [identity]}))
            options = f"-dir={folder}", "-ip=198.51.100.2", "-volume.port=8334", "-master.volumeSizeLimitMB=256"
            lab.spawn("s3", programs.seaweedfs(), "server", *options, "-volume.max=40", "-s3", f"-s3.config={config}")
        until(lambda: self.call("list_buckets"), 90, "the S3 server", 1)

    def call(self, method, **arguments):
        return json.loads(self._lab.run(sys.executable, "-c", _CALL, method, json.dumps(arguments)).stdout)

    def keys(self, bucket):
        return [one["Key"] for one in self.call("list_objects_v2", Bucket=bucket).get("Contents", ())]

    def offer_keys(self):
        for key, value in (("s3AccessKey", ACCESS_KEY), ("s3SecretKey", SECRET_KEY)):
            self._lab.run("pulumi", "config", "set", "--secret", key, input=value)
