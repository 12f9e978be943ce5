import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.client import Client
from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.training import Dataset
from fewhop.training.data.dataset.dataset import dataset_of_tables
from fewhop.training.data.dataset.export.folder import export_graph
from fewhop.training.data.dataset.merge.importing import compare
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data_options import Options
from support.graphs import Plain, changed, small_dataset, trained_with_edge_features
from support.processes import eventually, fewhop
from support.replicas import replica_of
from support.tables import EDGES, column, read, values

AWKWARD = st.sampled_from([" a ", "NA", "007", "=1", "1,5", "[1]", "a;b", 'é\r\n"', "true", "1.0"])
NUMBER = st.floats(width=32, allow_nan=False, allow_infinity=False)
FEATURES = {
    "device": AWKWARD,
    "id": AWKWARD,
    "label": NUMBER,
    "Trusted": st.booleans(),
    'a "b":int': NUMBER,
    "seen": st.datetimes().map(lambda moment: moment.isoformat()),
    "vector": st.lists(NUMBER, min_size=2, max_size=2),
    "tags": st.lists(AWKWARD, max_size=3),
}
UPSERTS = st.fixed_dictionaries(
    {"id": AWKWARD, "features": st.fixed_dictionaries({}, optional=FEATURES)},
    optional={"label": AWKWARD},
)


@pytest.fixture
def weighted(tmp_path_factory, tmp_path):
    """A model folder whose graph has the edge columns e0 and e1."""
    return shutil.copytree(trained_with_edge_features(tmp_path_factory), tmp_path / "weighted")


def read_back(snapshot, folder):
    export_graph(snapshot, folder)
    return Dataset.from_tables(folder / "edges.parquet", folder / "nodes.parquet")


@settings(max_examples=25)
@given(st.lists(UPSERTS, max_size=5))
def test_export_is_read_back_whole_and_merges_to_the_same_graph(tmp_path_factory, upserts):
    first = small_dataset(30).snapshot
    edges = [(upsert["id"], "acct-0001") for upsert in upserts]
    live = changed(view_of(first), upsert_nodes=upserts, add_edges=edges)
    dataset = read_back(live.compacted(), tmp_path_factory.mktemp("export"))
    view = view_of(dataset.snapshot)
    assert (Plain.of(view), view.feature_schema, dataset.warnings) == (
        Plain.of(live),
        live.feature_schema,
        (),
    )
    assert all(view.record(view.row(n))[1][1] == live.record(live.row(n))[1][1] for n in live.ids())
    assert not list(compare(live.compacted(), dataset.snapshot, False).changes())


def test_several_labels_are_read_back_whole(tmp_path):
    snapshot = column(tmp_path, ["['a;b', '1']", "[]", "", "['1']"], "label").snapshot
    again = read_back(snapshot, tmp_path / "export").snapshot
    assert Plain.of(view_of(again)) == Plain.of(view_of(snapshot))
    with pytest.raises(FewhopError, match="not an empty folder"):
        export_graph(snapshot, tmp_path / "export")


def test_graph_shows_how_to_read_a_small_import(tmp_path):
    live = view_of(column(tmp_path, ["US", "NA", "0123"], missing="").snapshot)
    (path := tmp_path / "new.csv").write_text("x,account\nNA,p\n123,q\n")
    dataset = dataset_of_tables(None, path, None, Reading(Options(), live, merging=True))
    assert (list(view_of(dataset.snapshot).ids()), values(dataset)) == (["p", "q"], ["NA", "123"])
    assert '"123" is a new category. Is it meant to be "0123"' in dataset.warnings[-1]


def test_import_merges_under_a_running_server(folder, store_url, start_server, tmp_path):
    client = Client(start_server(folder, "--store", store_url).ready().url)
    before = client.node("acct-0001")
    (tmp_path / "n.csv").write_text(
        "id,Orders,age_days,device,joined,status\nacct-0001,99,,7,,\nnew,1,2,8,2024-05-01,fraud\n"
    )
    (tmp_path / "e.csv").write_text(f"new acct-0002\nacct-0001 {before.neighbors[0]}\n")

    def run(*more):
        files = "--nodes", "n.csv", "--edges", "e.csv", "--label", "status", "--store", store_url
        return json.loads(
            fewhop(
                "graph", "import", folder, *files, "--json", "--extend", *more, cwd=tmp_path
            ).stdout
        )

    plan = run("--dry-run")
    counts = [plan[key] for key in ("nodes_added", "nodes_updated", "edges_added", "columns_added")]
    assert (counts, plan["warnings"]) == ([1, 1, 1, ["joined"]], [])
    assert replica_of(folder, store_url).view.version == 0
    version = run()["graph_version"]
    assert client.predict(["new"], min_graph_version=version).graph_version == version
    after, new = client.node("acct-0001"), client.node("new")
    assert after.features == before.features | {"orders": 99, "device": "7", "joined": None}
    assert (after.label, after.neighbors) == (before.label, before.neighbors)
    assert (new.label, new.neighbors, new.features["joined"]) == (
        "fraud",
        ["acct-0002"],
        "2024-05-01",
    )
    assert run()["graph_version"] == version


def test_replace_brings_back_an_export_under_a_running_server(folder, start_server, tmp_path):
    client = Client(start_server(folder).ready().url)
    before, answer = client.graph(), client.predict(["acct-0001"]).predictions
    data = fewhop("graph", "export", folder, "--out", "day1", cwd=tmp_path).stdout.split()[-4:]
    client.change(upsert_nodes=[{"id": "new"}], remove_nodes=["acct-0001"])
    done = fewhop("graph", "import", folder, *data, "--replace", cwd=tmp_path)
    assert "Nodes removed  1\n" in done.stdout
    eventually(lambda: client.graph().graph_epoch != before.graph_epoch)
    assert (client.graph().edges, client.graph().graph_version) == (before.edges, 2)
    assert client.predict(["acct-0001"]).predictions == answer


def test_import_that_would_fail_halfway_writes_nothing(folder, tmp_path):
    names = ",".join(f"c{at}" for at in range(1100))
    (path := tmp_path / "n.csv").write_text(f"id,{names}\nacct-0001{',0.5' * 1100}\n")
    done = fewhop("graph", "import", folder, "--nodes", path, "--extend", status=2)
    assert "may add only" in done.stderr
    assert replica_of(folder).view.version == 0


def test_import_does_not_take_labels_for_a_feature_or_a_typo_for_a_class(folder, tmp_path):
    (path := tmp_path / "n.csv").write_text("id,status\nacct-0001,Fraud\n")
    command = "graph", "import", folder, "--nodes", path, "--dry-run"
    assert "Add --label status" in fewhop(*command, status=2).stderr
    assert 'no class "Fraud"' in fewhop(*command, "--label", "status", status=2).stderr


@pytest.mark.parametrize("names", [("e0", "e1"), ("target", "src", "a", "A", 'x,"y":int')])
def test_export_keeps_edge_features_whatever_their_names(tmp_path, names):
    first = view_of(small_dataset(30, names).snapshot)
    edges = [("acct-0001", "acct-0002", {names[0]: 0.1, names[1]: None})]
    live = changed(first, add_edges=edges).compacted()
    dataset = read_back(live, tmp_path / "export")
    assert (dataset.snapshot.fingerprint, dataset.warnings) == (live.fingerprint, ())
    files = tmp_path / "export/edges.parquet", tmp_path / "export/nodes.parquet"
    again = dataset_of_tables(*files, None, Reading(Options(), view_of(live), merging=True))
    assert not list(compare(live, again.snapshot, False).changes())
    assert (
        Dataset.from_tables(*files, ignore=names[0]).snapshot.feature_schema.edge_columns
        == names[1:]
    )


def test_exported_nodes_do_not_give_other_edges_their_columns(tmp_path):
    export_graph(small_dataset(30, ("e0",)).snapshot, tmp_path / "export")
    dataset = read(tmp_path, "from,to\nacct-0001,acct-0002\n", tmp_path / "export/nodes.parquet")
    assert dataset.snapshot.feature_schema.edge_columns == ()


def test_largest_float32_is_exported_read_back_and_merged(tmp_path):
    largest, first = float(np.finfo(np.float32).max), small_dataset(30, ("e0",)).snapshot
    live = changed(
        view_of(first),
        upsert_nodes=[{"id": "acct-0001", "features": {"orders": largest, "v": [-largest, 1]}}],
        add_edges=[("acct-0001", "acct-0002", [-largest])],
    )
    data, view = read_back(live.compacted(), tmp_path / "export").snapshot, view_of(first)
    for change in compare(first, data, False).changes():
        view = view.apply(change)
    assert Plain.of(view_of(data)) == Plain.of(live) == Plain.of(view)


def test_merge_writes_new_edges_and_changed_values(weighted, store_url, tmp_path):
    before = Plain.of(replica_of(weighted, store_url).view)
    edges = list(before.graph.edges(data=True))
    (a, b, _), (c, d, same), (e, f, _) = edges[:3]
    rows = f"{b},{a},,99.5,x\n{c},{d},{same['e1']},,x\n{e},{f},,,x\nnew,{a},0.1,,x\n"
    (path := tmp_path / "e.csv").write_text(f"from,to,E1,e0,note\n{rows}")
    command = "graph", "import", weighted, "--edges", path, "--store", store_url, "--json"
    done = json.loads(fewhop(*command).stdout)
    assert (done["edges_added"], done["edges_updated"]) == (1, 1)
    assert 'left out "note", since the graph has no such edge column' in done["warnings"][0]
    writes = [(a, b, {"e0": 99.5}), ("new", a, {"e1": 0.1})]
    expected = before.after({"upsert_nodes": [{"id": "new"}], "add_edges": writes})
    assert Plain.of(replica_of(weighted, store_url).view) == expected
    again = json.loads(fewhop(*command).stdout)
    assert (again["edges_updated"], again["graph_version"]) == (0, done["graph_version"])


def test_merge_refuses_an_edge_column_that_the_graph_lacks(folder, tmp_path):
    (path := tmp_path / "e.csv").write_text("from,to,fee\nnew,acct-0001,2\n")
    done = fewhop("graph", "import", folder, "--edges", path, "--edge-features", "fee", status=2)
    assert 'no edge column "fee", and a merge cannot add one' in done.stderr
    assert replica_of(folder).view.version == 0


def test_replace_keeps_the_edge_columns_under_a_running_server(weighted, start_server, tmp_path):
    server = start_server(weighted).ready()
    client = Client(server.url)
    epoch = client.graph().graph_epoch
    (path := tmp_path / "e.csv").write_text("from,to,fee,e1\nacct-0001,acct-0002,2,3\n")
    options = "--edges", path, "--edge-features", "fee", "--replace", "--extend", "--json"
    done = json.loads(fewhop("graph", "import", weighted, *options).stdout)
    assert done["columns_added"] == ["fee"]
    assert 'No edge will have a value for "e0".' in done["warnings"]
    eventually(lambda: client.graph().graph_epoch != epoch)
    client.change(add_edges=[("acct-0001", "acct-0002", {"e0": 1})])
    view = replica_of(weighted).view
    assert view.feature_schema.edge_columns == ("e0", "e1", "fee")
    assert list(Plain.of(view).graph.edges.values()) == [{"e0": 1, "e1": 3, "fee": 2}]
    assert client.predict(["acct-0001"]).predictions


def test_replace_by_plain_edges_keeps_the_columns_and_counts_the_lost_values(tmp_path):
    live = read(tmp_path, "source,target,w\na,b,1\nb,c,\n", edge_features="w").snapshot
    comparison = compare(live, read(tmp_path, EDGES).snapshot, True)
    assert comparison.replacement().feature_schema.edge_columns == ("w",)
    assert np.isnan(comparison.replacement().edge_features).all()
    counts = comparison.difference.counts
    assert (counts["edges_added"], counts["edges_updated"]) == (1, 1)


@pytest.mark.parametrize("command", [["export", "--out", "out"], ["compact"]])
def test_command_on_a_folder_that_was_never_served_points_to_store(folder, tmp_path, command):
    def run(place):
        (place := tmp_path / place).mkdir()
        return fewhop("graph", command[0], folder, *command[1:], cwd=place).stderr

    assert "name their store with --store" in run("empty")
    replica_of(folder)
    assert "--store" not in run("filled")
