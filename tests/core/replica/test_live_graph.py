"""Whatever happens to the live graph, it equals one that is built afresh."""

from itertools import count
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from fewhop.core import FewhopError
from fewhop.core.encoders.csr.budget import BudgetEncoder
from fewhop.core.encoders.csr.context import ContextEncoder
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.inference.batch import Batch
from fewhop.core.inference.messages import PredictRequest, parsed
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import open_store
from fewhop.core.replica.snapshots import fill
from support.graphs import Plain, changed, changes, edge_features, trained_with_edge_features
from support.replicas import compact, replica_of, write

IDS = [*(f"acct-{number:04d}" for number in (0, 1, 63, 64, 300, 599)), "new", "7", "é/ 1"]
EITHER = st.integers(0, 1)


@pytest.fixture(scope="module", params=["bare edges", "edge features"])
def trained(request, trained, tmp_path_factory):
    bare = request.param == "bare edges"
    return trained if bare else trained_with_edge_features(tmp_path_factory)


@pytest.fixture(scope="module")
def scorer(trained):
    return Scorer(ModelFolder(trained).current())


@pytest.fixture(scope="module")
def first(trained):
    return view_of(read_snapshot(ModelFolder(trained).snapshot_path))


@pytest.fixture(scope="module")
def start(first):
    return Plain.of(first)


class Answers:
    """The release's scores, and the bits of the encoders that none of its models has."""

    def __init__(self, scores, scorer, places):
        self.scores, self.views = scores, [view for view, _ in places]
        scaling = scorer.models["genn"].scaling
        context = ContextEncoder(nodes=600, classes=scorer.manifest.classes, buckets=16)
        self.bits = [
            {name: array.tobytes() for name, array in run.items()}
            for encoder in (context, BudgetEncoder(layers=2))
            for view, row in places
            for run in encoder.encode(view, view.seeds([row], 0), scaling)
        ]

    def __eq__(self, other):
        return (self.scores, self.bits) == (other.scores, other.bits)


def answers(scorer, view, nodes, **options):
    request = parsed(PredictRequest, {"nodes": nodes, "skip_unknown": True, **options})
    with patch.object(Batch, "add", autospec=True, side_effect=Batch.add) as add:
        replies = [scorer.predict(view, request, name) for name in scorer.models]
    added = [(call.args[1], row) for call in add.call_args_list for row in call.args[2]]
    places = added[-len(replies[0].predictions) :]
    return Answers([[(p.id, p.scores) for p in r.predictions] for r in replies], scorer, places)


def test_changes_compactions_and_restarts_leave_the_graph_built_afresh(
    trained, scorer, start, store_url
):
    keys = count()

    class LiveGraph(RuleBasedStateMachine):
        """The first replica is always checked. The second lags until a rule picks it."""

        def __init__(self):
            super().__init__()
            fill(open_store(store_url, None), ModelFolder(trained).snapshot_path, replace=True)
            self.replicas = [replica_of(trained, store_url) for _ in range(2)]
            self.model, self.version, self.sent = start, 0, []
            self.checked = None, None

        @rule(which=EITHER, change=changes(IDS, start.edge_columns))
        def change(self, which, change):
            if (expected := self.model.after(change)) is None:
                with pytest.raises(FewhopError, match="has no node"):
                    write(self.replicas[which], **change)
                return
            self.model, self.version, key = expected, self.version + 1, str(next(keys))
            assert write(self.replicas[which], key, **change) == self.version
            self.sent.append((key, change, self.version))

        @rule(which=EITHER)
        def repeat_old_changes(self, which):
            for key, change, version in self.sent[-3:]:
                assert write(self.replicas[which], key, **change) == version

        @rule(which=EITHER)
        def compact(self, which):
            compact(self.replicas[which])

        @rule(which=EITHER)
        def rebase(self, which):
            self.replicas[which].rebase()

        @rule(which=EITHER)
        def restart(self, which):
            self.replicas[which].store.close()
            self.replicas[which] = replica_of(trained, store_url)

        @invariant()
        def first_replica_is_right(self):
            self.check(self.replicas[0])

        def teardown(self):
            self.check(self.replicas[1])
            for replica in self.replicas:
                replica.store.close()

        def check(self, replica):
            replica.sync()
            assert (replica.view.version, replica.health.resets) == (self.version, 0)
            view, version = self.checked
            if version != self.version:
                self.expected = answers(scorer, self.model.view(), IDS)
            if view is not replica.view:
                assert Plain.of(replica.view) == self.model
            assert answers(scorer, replica.view, IDS) == self.expected
            self.checked = replica.view, self.version

    run_state_machine_as_test(LiveGraph, settings=settings(max_examples=3, stateful_step_count=25))


@settings(max_examples=25)
@given(changes(IDS), st.lists(st.sampled_from(IDS[:6])), st.data())
def test_inline_node_scores_as_it_does_once_added(scorer, first, start, change, neighbors, data):
    values = [data.draw(edge_features(first.feature_schema.edge_columns)) for _ in neighbors]
    for upsert in change.get("upsert_nodes", ()):
        node = {"id": upsert["id"], "features": upsert.get("features") or {}}
        edges = [(node["id"], *edge) for edge in zip(neighbors, values, strict=True)]
        added = start.after({"upsert_nodes": [node], "add_edges": edges})
        around = {"neighbors": neighbors, "edge_features": values, "extend": True}
        inline = answers(scorer, first, [node | around])
        assert inline == answers(scorer, added.view(), [node["id"]])
        scored = Plain.of(inline.views[0]).graph
        assert scored.adj == added.graph.adj  # with the edge features, which these models ignore


@settings(max_examples=25)
@given(st.data())
def test_assumed_change_scores_as_it_does_once_made(scorer, first, start, data):
    change = data.draw(changes(IDS, first.feature_schema.edge_columns))
    change["upsert_nodes"] = [*change.get("upsert_nodes", ()), *({"id": node} for node in IDS)]
    nodes = [*IDS, {"id": "7", "features": {"orders": 1}, "neighbors": IDS[:2]}]
    made = start.after(change)
    assert answers(scorer, first, nodes, assume=change) == answers(scorer, made.view(), nodes)
    assert Plain.of(changed(first, **change)) == made
