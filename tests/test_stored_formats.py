"""What a release of fewhop stored opens, whole, in every later one."""

import base64
import json
import shutil
from pathlib import Path

import networkx as nx
import pytest

from fewhop.core import Predictor
from support.graphs import Plain
from support.models import assert_runtimes_agree
from support.replicas import replica_of, write

EXAMPLES = ["format-1"]


@pytest.mark.parametrize("store", ["sqlite", "redis"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_stored_example_opens_whole_and_answers_as_it_did(name, store, tmp_path, request):
    example = shutil.copytree(Path(__file__).parent / "stored" / name, tmp_path / name)
    expected, url = json.loads((example / "expected.json").read_text()), None
    if store == "redis":
        url = (redis := request.getfixturevalue("redis")).url
        for key, dump in json.loads((example / "redis.json").read_text()).items():
            redis.client.restore(key, 0, base64.b64decode(dump))

    graph = nx.Graph(list(map(tuple, expected["edges"])))
    graph.add_nodes_from(expected["nodes"].items())
    assert Plain.of((replica := replica_of(example / "model", url)).view) == Plain(graph)
    with Predictor.open(tmp_path / "none" if url else example / "model", store=url) as predictor:
        for model, scores in expected["scores"].items():
            found = [p.scores for p in predictor.predict(expected["ask"], model).predictions]
            assert found == [pytest.approx(each, abs=1e-5) for each in scores]
    assert_runtimes_agree(example / "model")
    assert write(replica, upsert_nodes=[{"id": "today"}]) == 3
