"""An import that adds to a live graph's schema, against a graph that was read with all of it."""

from itertools import count

import pandas as pd
import pytest

from fewhop.core.errors import FewhopError
from fewhop.core.replica import writes
from fewhop.training import Dataset, train
from fewhop.training.data.dataset.dataset import dataset_of_graph
from fewhop.training.data.dataset.merge import importing
from fewhop.training.data.queries.examples import with_derived_labels
from fewhop.training.data.sources.reading import Reading
from support import growing_shop as shop
from support.replicas import replica_of, write

TASKS = "churn", "sales", "idle"
REMOVED = max(set(shop.frames()["users"]["id"]) - set(shop.frames()["reviews"]["user"]))
STREAM = {
    "upsert_rows": {
        "users": [{"id": "u1", "plan": "gold"}, {"id": "new", "joined": "2024-03-01 10:00"}],
        "visits": [{"user": "new", "item": "i1", "at": "2024-03-01 11:00"}],
        "churn": [{"id": "u5", "at": shop.frames()["churn"]["at"][5], "left": None}],
    },
    "remove_rows": {"users": [REMOVED]},
    "at": "2024-03-02",
}


@pytest.fixture
def replica(tmp_path):
    return shop.replica_with(shop.snapshot("churn"), tmp_path / "model")


def planned(replica, graph, *, replacing=False, extend=True, task=None, **options):
    reading = Reading(live=replica.view, merging=not replacing, extending=extend)
    dataset = dataset_of_graph(graph, task, reading)
    return importing.Import(replica, dataset, replacing, extend=extend, **options)


def contents(replica):
    return shop.contents(replica.view.compacted())


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """What a graph holds that had everything from the start, and got the same stream."""
    twin = shop.replica_with(shop.snapshot(*TASKS, grown=True), tmp_path_factory.mktemp("twin"))
    write(twin, **STREAM)
    return contents(twin)


def test_graph_that_grows_holds_what_it_would_have_held_from_the_start(replica, expected):
    write(replica, **STREAM)
    job = planned(replica, shop.graph(*TASKS, grown=True))
    assert job.difference.added == {
        "columns": ["users.age", "users.tags", "visits.page"],
        "tables": ["shops", "reviews"],
        "links": ["users.home", "visits.shop"],
        "tasks": ["sales", "idle"],
    }
    assert any("Kept the stored values of 1 row of users" in each for each in job.warnings)
    job.run()
    assert contents(replica) == contents(replica_of(replica.folder.path)) == expected
    assert (tuple(replica.view.schema.tasks), replica.view.schema.unfilled) == (TASKS, ())


def test_import_that_is_interrupted_again_and_again_ends_the_same(replica, expected, monkeypatch):
    write(replica, **STREAM)
    for attempt in count():
        allowed = iter([True])

        def write_once(*given, allowed=allowed, **named):
            if not next(allowed, False):
                raise FewhopError("Stopped.")
            return writes.write(*given, **named)

        monkeypatch.setattr(importing, "write", write_once)
        try:
            planned(replica, shop.graph(*TASKS, grown=True)).run()
            break
        except FewhopError:
            assert "reviews" in replica.view.schema.unfilled
            assert attempt < 10
    assert attempt >= 3
    assert contents(replica) == expected


def test_log_that_has_grown_gains_only_the_rows_that_it_lacks(replica):
    planned(replica, shop.graph(grown=True)).run()
    grown, first = shop.graph(grown=True), shop.graph()
    visits = grown["tables"]["visits"]["file"]
    grown["tables"]["visits"]["file"] = visits[::-1]
    for graph in (grown, first):
        assert not any(planned(replica, graph, extend=False).difference.counts.values())
    grown["tables"]["visits"]["file"] = pd.concat([visits[:1].assign(page="g9"), visits[:9]])
    for added in (1, 0):
        job = planned(replica, grown)
        assert job.difference.counts["rows_added"] == added
        job.run()


def test_new_column_of_a_file_that_has_versions_holds_for_each_one(tmp_path):
    def graph(**columns):
        described = shop.graph("churn")
        users = described["tables"]["users"]
        versions = [users["file"].assign(since=shop.START + pd.Timedelta(days=n)) for n in (0, 9)]
        users |= {"file": pd.concat(versions).assign(**columns), "updated": "since"}
        return described

    scores = [1] * 40 + [None, *[2] * 39]
    replica = shop.replica_with(Dataset.from_graph(graph()).snapshot, tmp_path / "model")
    planned(replica, graph(score=scores)).run()
    assert contents(replica) == shop.contents(Dataset.from_graph(graph(score=scores)).snapshot)


def test_data_that_replaces_the_graph_keeps_what_releases_know_it_by(replica):
    planned(replica, shop.graph(*TASKS[::-1], grown=True), replacing=True).run()
    replica.sync()
    schema = replica.view.schema
    assert contents(replica) == shop.contents(shop.snapshot(*TASKS, grown=True))
    assert next(iter(schema.tasks)) == "churn"
    assert [name for name, table in schema.tables.items() if table.is_added] == ["shops", "reviews"]
    assert schema.tables["users"].added == ("home",)


def test_later_files_that_replace_the_graph_move_no_derived_example(tmp_path):
    """Otherwise evaluate would take the examples that a release learnt for new ones."""
    replica, graph = shop.replica_with(shop.snapshot("idle"), tmp_path), shop.graph("idle")
    before = with_derived_labels(replica.view.compacted(), print).examples().hashes
    visits = graph["tables"]["visits"]["file"]
    visits.loc[len(visits)] = ["u1", "i1", visits["at"].max() + pd.Timedelta(hours=5)]
    planned(replica, graph, replacing=True).run()
    replica.sync()
    after = with_derived_labels(replica.view.compacted(), print).examples().hashes
    assert set(after) >= set(before) != set()


def test_older_files_do_not_train_a_query_that_was_imported_at_other_times(replica):
    write(replica, **STREAM)
    planned(replica, shop.graph("idle")).run()
    with pytest.raises(FewhopError, match="fewhop refresh FOLDER --task idle"):
        train(Dataset.from_graph(shop.graph("idle")), replica.folder.path)


@pytest.mark.parametrize("key", ["active", "every"])
def test_query_that_has_other_examples_than_the_stored_one_is_refused(tmp_path, key):
    replica, graph = shop.replica_with(shop.snapshot("idle"), tmp_path), shop.graph("idle")
    graph["tasks"]["idle"][key] = "1d"
    with pytest.raises(FewhopError, match=f"tasks.idle.{key}: the live graph has"):
        planned(replica, graph)


def test_task_that_has_labels_is_added_only_if_it_is_asked_for(replica):
    job = planned(replica, shop.graph(*TASKS), extend=False)
    assert job.difference.added["tasks"] == ["idle"]
    assert 'left out "sales"' in job.warnings[0]
    job = planned(replica, shop.graph(*TASKS), extend=False, task="sales")
    assert job.difference.added["tasks"] == ["sales"]


def test_tasks_of_a_dataset_are_added_without_its_rows(replica):
    write(replica, **STREAM)
    before = contents(replica)
    for _ in range(2):
        importing.add_tasks(replica, shop.snapshot("sales", "idle"))
    assert contents(replica) == before | {"sales": shop.rows(shop.snapshot("sales"), "sales")}
    assert (tuple(replica.view.schema.tasks), replica.view.version) == (TASKS, 4)


def misspelt(graph):
    graph["tables"]["visit"] = graph["tables"].pop("visits")


def timeless(graph):
    friends = pd.DataFrame({"a": ["u1"], "b": ["u2"]})
    graph["tables"]["friends"] = {"file": friends, "links": dict.fromkeys("ab", "users")}


def leaking(graph):
    left = shop.frames()["churn"].query("left == 1")
    graph["tables"]["exits"] = {"file": left[["id", "at"]], "time": "at", "links": {"id": "users"}}


def feature_as_link(graph):
    graph["tables"]["users"]["links"] = {"plan": "plans"}
    graph["tables"]["plans"] = {}


def feature_as_label(graph):
    graph["tasks"]["plan"] = {"table": "users", "label": "plan", "known_after": "1d"}


def other_query(graph):
    graph["tasks"]["churn"] = shop.graph("idle")["tasks"]["idle"]


@pytest.mark.parametrize(
    ("edit", "refusal"),
    [
        (misspelt, 'no such table, but has "visits"'),
        (timeless, "tables.friends: it has links and no time"),
        (leaking, "tables.exits: "),
        (feature_as_link, "tables.users.links.plan: .* as a feature"),
        (feature_as_label, "tasks.plan.label: .* would read the answer"),
        (other_query, "tasks.churn.target: the live graph has none"),
    ],
)
def test_addition_that_would_do_harm_is_refused_before_anything_is_written(replica, edit, refusal):
    edit(graph := shop.graph())
    with pytest.raises(FewhopError, match=refusal):
        planned(replica, graph, extend=edit is not misspelt)
    assert replica.view.version == 0
