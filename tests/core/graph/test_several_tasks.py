"""A graph that has several tasks, against a graph for each."""

import numpy as np
import pytest

from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.encoders.temporal.history import HistoryEncoder
from fewhop.core.errors import FewhopError
from fewhop.core.graph.erasure import Erasure, keys_of
from fewhop.core.graph.growth import are_one_graph, with_tasks_of
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot, write_snapshot
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import DAY, parse_time
from fewhop.training import Dataset
from fewhop.training.data.dataset.export.folder import export_graph
from support import growing_shop as shop

TASKS = "churn", "sales", "idle"
AT = "2024-03-05"
LABELS = {
    "churn": [{"id": "u1", "at": "2024-03-01", "left": 1}],
    "sales": [{"id": "i1", "at": "2024-03-01", "sold": 7.25}],
}


def changed(view):
    """The view after writes, removals and an erasure, with the labels of the tasks that it has."""
    tasks = view.schema.whole.tasks
    upserts = {name: rows for name, rows in LABELS.items() if name in tasks}
    removals = {"users": ["u2"], "items": ["i2"]} | ({"sales": ["i3"]} if "sales" in tasks else {})
    view = view.apply(Change(upsert_rows=upserts, remove_rows=removals, at=AT)).committed()
    keys = keys_of(view, ["u4"], "users") + keys_of(view, ["i4"], "items")
    return Erasure(erased=keys).applied(view).committed()


def histories(view):
    inputs = Input(table="churn", column="left", category="1"), Input(table="sales", column="sold")
    scaling = Scaling(tuple(each for each in inputs if each.table in view.schema.tasks))
    encoder = HistoryEncoder.fitted(DAY, view, scaling)
    return next(encoder.encode(view, view.all_seeds(parse_time(AT) + DAY), scaling))["history"]


@pytest.mark.parametrize("task", TASKS)
def test_each_task_is_as_it_would_be_alone_through_changes_compaction_and_a_file(task, tmp_path):
    whole, alone = changed(view_of(shop.snapshot(*TASKS))), changed(view_of(shop.snapshot(task)))
    write_snapshot(whole.for_task(task).compacted(forget=True), "id", tmp_path / "file")
    stored = read_snapshot(tmp_path / "file")
    assert tuple(stored.schema.tasks) == TASKS
    for view in (whole.for_task(task), view_of(stored).for_task(task)):
        assert list(view.schema.tasks) == [task]
        assert view.size == alone.size
        assert shop.contents(view.compacted()) == shop.contents(alone.compacted())
        np.testing.assert_array_equal(histories(view), histories(alone))


def test_choosing_a_task_copies_no_row_and_takes_the_labels_of_any():
    view = view_of(shop.snapshot(*TASKS))
    sales = view.for_task("sales")
    assert sales is view.for_task("sales")
    assert sales.storage.segments is view.storage.segments
    written = sales.apply(Change(upsert_rows=LABELS))
    assert written.schema.task().name == "sales"
    for task, row_id, label in (("churn", "u1", "1"), ("sales", "i1", 7.25)):
        assert written.for_task(task).describe(row_id, slice(0, 1)).label == label
    with pytest.raises(FewhopError, match="must be one of: churn, sales, idle"):
        view.for_task("other")


@pytest.mark.parametrize(
    "change",
    [{"upsert_rows": {"idle": [{"id": "u1", "label": 1}]}}, {"remove_rows": {"idle": ["u1"]}}],
)
def test_task_that_has_a_query_takes_no_labels(change):
    with pytest.raises(FewhopError, match='"idle" follow from the rows of visits'):
        view_of(shop.snapshot(*TASKS)).apply(Change(**change))


def test_export_reads_back_with_every_task(tmp_path):
    before = changed(view_of(shop.snapshot(*TASKS))).compacted()
    export_graph(before, tmp_path / "out")
    after = Dataset.from_graph(tmp_path / "out" / "graph.toml").snapshot
    assert shop.contents(after) == shop.contents(before)
    queries = [each.schema.tasks["idle"].query for each in (before, after)]
    assert queries[0].model_dump(exclude={"origin"}) == queries[1].model_dump(exclude={"origin"})


def test_graphs_that_were_read_for_different_tasks_make_the_graph_that_has_both():
    first, others = shop.snapshot("churn"), shop.snapshot("sales", "idle")
    assert are_one_graph(first, others)
    assert with_tasks_of(first, others).fingerprint == shop.snapshot(*TASKS).fingerprint
    assert not are_one_graph(shop.snapshot("sales", grown=True), first)
    relabelled = view_of(first).apply(Change(upsert_rows={"churn": LABELS["churn"]})).compacted()
    assert not are_one_graph(relabelled, shop.snapshot(*TASKS))
    assert are_one_graph(relabelled, others)
