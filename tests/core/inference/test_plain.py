"""The short steps for plain requests, against the general ones."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.inference import questions
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.inference.plain import plain_request, plain_rows
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from support.graphs import changed

KNOWN, REMOVED = "acct-0001", "acct-0003"
ID = st.sampled_from([KNOWN, KNOWN, "acct-0002", "late", "late", REMOVED, "nobody"])
ODD = st.sampled_from(["", "x" * 513, 7, 1.5, True, None, [], [[1]], {}, {"a": [1, "b"]}])
FEATURES = st.sampled_from([{}, [], {"orders": 3}, {"ordres": 1}, {"orders": "many"}])


def nodes_of(text, features, **more):
    fields = {"id": text, "features": features, "neighbors": st.lists(text, max_size=3), **more}
    return st.lists(text | st.fixed_dictionaries({}, optional=fields), max_size=2)


@pytest.fixture(scope="module")
def served(trained):
    folder = ModelFolder.at(trained)
    view = view_of(read_snapshot(folder.snapshot_path))
    change = {"upsert_nodes": [{"id": "late"}], "add_edges": [["late", KNOWN]]}
    view = changed(view, **change, remove_nodes=[REMOVED]).committed()
    return Scorer(folder.current()), view


@given(nodes_of(ID | ODD, FEATURES | ODD, edge_features=ODD))
def test_request_that_skips_validation_is_what_validation_gives(nodes):
    if plain := plain_request({"nodes": nodes}):
        assert plain == PredictRequest(nodes=nodes)
        assert plain.model_dump(exclude_unset=True) == {"nodes": nodes}


@given(st.lists(nodes_of(ID, FEATURES), min_size=1, max_size=3), st.booleans())
@example([[KNOWN, "late"], [], [KNOWN]], True)
@example([[{"id": "nobody", "features": {"ordres": 1}, "neighbors": ["late"] * 2}]], True)
def test_plain_requests_get_the_replies_of_the_general_steps(served, requests, student):
    scorer, view = served

    def replies(**option):
        asked = [(view, PredictRequest(nodes=nodes, **option)) for nodes in requests]
        return [
            str(each) if isinstance(each, FewhopError) else replace(each, timing_ms=None)
            for each in scorer.predict_together(asked, "genn" if student else "teacher")
        ]

    plain = replies()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(questions, "attached", lambda *_: None)
        assert plain == replies(explain=False)


@pytest.mark.parametrize("node", [KNOWN, {"features": {"orders": 3}, "neighbors": [KNOWN]}])
def test_usual_requests_are_plain(served, node):
    scorer, view = served
    assert plain_rows([(view, plain_request({"nodes": [node]}))], scorer.schema)


@given(st.lists(st.sampled_from([0, 0.25, 0.5]), min_size=8, max_size=8), st.integers(1, 5))
def test_ranking_a_batch_breaks_ties_as_ranking_one_node_does(values, top_k):
    decision, scores = Decision(tuple("abcd")), np.array(values, np.float32).reshape(2, 4)
    alone = [decision.prediction(None, row, top_k, "m") for row in scores]
    assert repr(decision.predictions([None, None], scores, top_k, "m")) == repr(alone)
