"""Each short cut on the way of a request, against the general step that it stands in for."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fewhop.core.errors import FewhopError
from fewhop.core.graph.layouts import CsrView, view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.inference.cleaning import LoggedRequest, cleaned_request
from fewhop.core.inference.from_json import request_from_json
from fewhop.core.inference.messages import PredictRequest, parsed
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.tasks.classification import ClassDecision
from fewhop.core.releases.folder import ModelFolder
from support.graphs import changed

KNOWN, REMOVED = "acct-0001", "acct-0003"
ID = st.sampled_from([KNOWN, KNOWN, "acct-0002", "late", "late", REMOVED, "nobody"])
ODD = st.sampled_from(["", "x" * 513, 7, 1.5, True, None, [], [[1]], {}, {"a": [1, "b"]}])
RESPELT = st.sampled_from([f" {KNOWN}", "late ", "7", "7.0", " nobody"])
FEATURES = st.sampled_from([{}, [], {"orders": 3}, {"ordres": 1}, {"orders": "many"}])


def nodes_of(text, features, **more):
    fields = {"id": text, "features": features, "neighbors": st.lists(text, max_size=3), **more}
    return st.lists(text | st.fixed_dictionaries({}, optional=fields), max_size=2)


@pytest.fixture(scope="module")
def served(trained):
    folder = ModelFolder.at(trained)
    view = view_of(read_snapshot(folder.snapshot_path))
    change = {"upsert_nodes": [{"id": "late"}, {"id": "7"}], "add_edges": [["late", KNOWN]]}
    view = changed(view, **change, remove_nodes=[REMOVED]).committed()
    return Scorer(folder.current()), view


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except FewhopError as error:
        return str(error)


@given(nodes_of(ID | RESPELT | ODD, FEATURES | ODD, edge_features=ODD))
def test_request_from_json_is_what_the_full_validation_gives(nodes):
    def written(validate, *arguments):
        return validate(*arguments, {"nodes": nodes}).model_dump(exclude_unset=True)

    assert outcome(written, request_from_json) == outcome(written, parsed, PredictRequest)


def replies(scorer, view, requests, model):
    return [
        str(each) if isinstance(each, FewhopError) else replace(each, timing_ms=None)
        for each in scorer.predict_together([(view, each) for each in requests], model)
    ]


@given(st.lists(nodes_of(ID, FEATURES), min_size=1, max_size=3), st.booleans())
@example([[KNOWN, "late"], [], [KNOWN]], True)
@example([[{"id": "nobody", "features": {"ordres": 1}, "neighbors": ["late"] * 2}]], True)
def test_inline_node_that_one_kernel_attaches_gets_the_reply_of_a_draft(served, requests, student):
    asked = *served, [PredictRequest(nodes=nodes) for nodes in requests]
    model = "genn" if student else "teacher"
    attached = replies(*asked, model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"{CsrView.__module__}.attached", lambda *_: None)
        assert attached == replies(*asked, model)


@given(nodes_of(ID | RESPELT, st.just({"orders": 3})))
@example([f" {KNOWN}", {"id": "7.0", "neighbors": ["late ", " 7"]}])
def test_ids_that_are_respelt_on_a_miss_are_those_that_the_log_keeps(served, nodes):
    scorer, view = served
    request = PredictRequest(nodes=nodes, skip_unknown=True)
    logged = LoggedRequest(**cleaned_request(view, request).model_dump())
    sent, kept = (scorer.predict(view, each, "genn").predictions for each in (request, logged))
    assert [each.scores for each in sent] == [each.scores for each in kept]


def test_requests_of_one_batch_keep_their_own_options_and_places(served):
    requests = [
        PredictRequest(nodes=[KNOWN, "late"], top_k=1),
        PredictRequest(nodes=[{}, {"neighbors": ["nobody"]}]),
        PredictRequest(nodes=[{"neighbors": [KNOWN]}, "late"], top_k=2, embedding=True),
        PredictRequest(nodes=["nobody"]),
        PredictRequest(nodes=["7", KNOWN], top_k=1, explain=True),
    ]
    for together, request in zip(replies(*served, requests, "genn"), requests, strict=True):
        (alone,) = replies(*served, [request], "genn")
        if isinstance(alone, str):
            assert together == alone
            continue
        for ours, theirs in zip(together.predictions, alone.predictions, strict=True):
            assert (ours.id, ours.explanation) == (theirs.id, theirs.explanation)
            assert ours.scores == pytest.approx(theirs.scores, abs=1e-5)
            assert ours.embedding == (
                theirs.embedding and pytest.approx(theirs.embedding, abs=1e-4)
            )


@given(st.lists(st.sampled_from([0, 0.25, 0.5]), min_size=8, max_size=8), st.integers(1, 5))
def test_ranking_a_batch_breaks_ties_as_ranking_one_node_does(values, top_k):
    decision, scores = ClassDecision(tuple("abcd")), np.array(values, np.float32).reshape(2, 4)
    alone = [decision.prediction(None, row, top_k, "m") for row in scores]
    assert repr(decision.predictions([None, None], scores, top_k, "m")) == repr(alone)
