"""Records an example of today's stored formats: python -m stored.record FOLDER, from tests/.

Record a new one when a format number rises. Never change or remove an example that was released.
"""

import base64
import json
import sys
import tempfile
from pathlib import Path

from fewhop.core import Predictor
from fewhop.core.releases.backup import save_releases
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import open_store
from fewhop.training import train
from support.graphs import Plain, small_dataset
from support.processes import Redis
from support.replicas import compact, replica_of, write

TINY = {
    "teacher": {"layers": 2, "hidden": 4},
    "genn": {"hidden": 4, "buckets": 8},
    "epic": {"layers": 2, "hidden": 4, "search_seconds": 0},
    "context": {"hidden": 4, "buckets": 8},
}
NODES = ["acct-0000", "acct-0007", "né/1", {"features": {"orders": 2}, "neighbors": ["né/1"]}]


def live(folder, url):
    """A snapshot from a compaction, and a change after it."""
    replica = replica_of(folder, url)
    new = {"id": "né/1", "features": {"device": "watch", "score": 0.5}, "label": "new"}
    write(
        replica, upsert_nodes=[new], add_edges=[("né/1", "acct-0000")], remove_nodes=["acct-0001"]
    )
    compact(replica)
    write(
        replica,
        upsert_nodes=[{"id": "acct-0007", "features": {"orders": None}, "label": None}],
        add_edges=[("né/1", "acct-0007")],
        remove_edges=[("né/1", "acct-0000")],
        remove_nodes=["acct-0002"],
    )
    replica.store.close()
    return Plain.of(replica.view).graph


def record(example):
    train(small_dataset(40), folder := example / "model", config=TINY)
    with tempfile.TemporaryDirectory() as directory, Redis(Path(directory)) as redis:
        live(folder, redis.url)
        Catalog.open(ModelFolder(folder), redis.url).seed()
        save_releases(open_store(redis.url, None), example / "backup.releases")
        dumps = {
            k.decode(): base64.b64encode(redis.client.dump(k)).decode()
            for k in redis.client.scan_iter()
        }
    graph = live(folder, None)
    with Predictor.open(folder) as predictor:
        scores = {
            name: [prediction.scores for prediction in predictor.predict(NODES, name).predictions]
            for name in predictor._scorer.models
        }
    expected = {
        "nodes": dict(graph.nodes),
        "edges": list(graph.edges),
        "ask": NODES,
        "scores": scores,
    }
    (example / "redis.json").write_text(json.dumps(dumps, indent=1) + "\n")
    (example / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
