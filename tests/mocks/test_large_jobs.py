"""Large jobs are compressed in the state, and whoever reads one gets it whole."""

import json

from k3mesh import Cluster
from k3mesh.forecast.stored import StoredCluster
from tests.unit.layouts import SEGMENT

MOTD = "Grüße, 世界\n" * 10_000


def test_only_a_large_job_is_compressed_and_it_reads_as_it_was(mock_up):
    stack = mock_up(lambda: Cluster("k3mesh", SEGMENT | {"setup": {"files": {"/etc/motd": MOTD}}}) and None)
    small, large = (stack.resource(f"k3mesh-{phase}").inputs["stdin"] for phase in ("secrets", "record"))
    assert (small, json.loads(large)["format"]) == ("{}", 2)
    assert len(large) < len(MOTD) / 10

    record = StoredCluster("k3mesh", {"record": {"inputs": {"stdin": {"plaintext": json.dumps(large)}}}}).record
    assert json.loads(record.to_json()) == stack.resource("k3mesh-record").job
    assert json.dumps(MOTD, ensure_ascii=False) in record.to_json()
