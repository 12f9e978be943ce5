import tracemalloc
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core.encoders.csr.context import ContextEncoder
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.graph.layouts import view_of
from fewhop.core.jit import frozen
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.vocabulary import Vocabulary
from support.graphs import changed, plain


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([0, 1, 2, 200, 300])), max_size=8))
def test_extensions_of_one_vocabulary_do_not_see_each_other(steps):
    pairs = [(Vocabulary("ab"), ("a", "b"))]
    for step, (back, count) in enumerate(steps):
        vocabulary, values = pairs[-1 - back % len(pairs)]
        new = tuple(f"{step}-{at}" for at in range(count))
        pairs.append((vocabulary.extended(new), values + new))
    for vocabulary, values in pairs:
        assert tuple(vocabulary) == vocabulary == values
        assert hash(vocabulary) == hash(values)
        assert [vocabulary[at] for at in range(-len(values), len(values))] == [*values, *values]
        assert dict(vocabulary.codes) == {value: code for code, value in enumerate(values)}
        for other, others in pairs:
            assert vocabulary.starts_with(other) == (values[: len(others)] == others)


def crowded(count):
    names, snapshot = tuple(map(str, range(count))), plain(nx.empty_graph(2), 1).view().snapshot
    schema = FeatureSchema(columns=(Column(name="x0", kind="category", categories=names),))
    arrays = snapshot.arrays._replace(features=frozen(np.zeros((2, 1), np.float32)))
    return view_of(replace(snapshot, arrays=arrays, feature_schema=schema, classes=names))


def test_grown_schema_is_stored_as_one_that_was_built_whole():
    view = changed(crowded(2), upsert_nodes=[{"id": "n0", "features": ["2"], "label": "2"}])
    grown, whole = view.compacted(), crowded(3).snapshot
    assert (grown.feature_schema, grown.classes) == (whole.feature_schema, ("0", "1", "2"))
    assert (
        FeatureSchema.model_validate_json(grown.feature_schema.model_dump_json())
        == whole.feature_schema
    )
    assert (
        view.feature_schema.decode(view.record(view.row("n0"))[0]),
        view.label(view.row("n0")),
    ) == (
        {"x0": "2"},
        "2",
    )


@pytest.mark.parametrize(
    "upsert",
    [lambda n: {"features": [f"new {n}"]}, lambda n: {"label": f"new {n}"}, lambda n: {"label": n}],
    ids=["new category", "new class", "known class"],
)
def test_write_copies_neither_the_categories_nor_the_classes(upsert):
    view = changed(crowded(90_000), upsert_nodes=[{"id": "n0", **upsert(0)}])
    tracemalloc.start()
    try:
        for number in range(1, 4):
            view = changed(view, upsert_nodes=[{"id": "n0", **upsert(number)}])
        assert tracemalloc.get_traced_memory()[1] < 90_000  # a copy takes 8 bytes for each
    finally:
        tracemalloc.stop()


def test_context_counts_classes_that_arrive_one_by_one_as_it_counts_stored_ones():
    view, scaling = plain(nx.complete_graph(5)).view(), Scaling((Input(column="x0"),))
    live, rows = ContextEncoder(nodes=5, classes=("a", "b", "c")), view.live_rows()
    for node, label in enumerate(["c", "unlearnt", "a", "b"]):
        assumed = changed(view, upsert_nodes=[{"id": "n4", "label": "b"}])
        view = changed(view, upsert_nodes=[{"id": f"n{node}", "label": label}])
        for each in (assumed, view):
            fresh = ContextEncoder(nodes=5, classes=live.classes)
            np.testing.assert_array_equal(
                live.inputs(each, rows, scaling)["context"],
                fresh.inputs(view_of(each.compacted()), rows, scaling)["context"],
            )
