import networkx as nx
import pytest

from fewhop.core.inference.batch import Batch
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from support.graphs import changed, plain


def test_assumed_removal_of_a_hub_is_paid_for_once_and_holds_for_each_inline_node(
    trained, monkeypatch
):
    scorer = Scorer(ModelFolder.at(trained).current(), ["genn"])
    earlier = {"upsert_nodes": [{"id": "late"}], "add_edges": [["late", "n0"], ["late", "n1"]]}
    view = changed(plain(nx.wheel_graph(2_000)).view(), **earlier).committed()
    nodes = ["late", *({"neighbors": ["late", f"n{number}"]} for number in range(1, 51))]
    assume = {"remove_nodes": ["n0"]}

    def scores(*nodes):
        reply = scorer.predict(view, PredictRequest(nodes=nodes, assume=assume))
        assert reply.graph_version == 1
        return [each.scores for each in reply.predictions]

    alone = [pytest.approx(scores(node)[0], abs=1e-5) for node in nodes[:4]]
    add, copied = Batch.add, []

    def counted(batch, view, nodes, at):
        copied.append(len(view.patch.rows))
        return add(batch, view, nodes, at)

    monkeypatch.setattr(Batch, "add", counted)
    assert scores(*nodes)[:4] == alone
    assert copied == [0] + [3] * 50
