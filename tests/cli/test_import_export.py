import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.client import Client
from fewhop.core import FewhopError
from fewhop.core.graph.flatten import flattened
from fewhop.core.graph.view import View
from fewhop.training import Dataset
from fewhop.training.merge import Comparison
from fewhop.training.tables.export import export_tables
from fewhop.training.tables.reading import Options, Reading
from support.graphs import Plain, changed, small_dataset
from support.processes import eventually, fewhop
from support.replicas import replica_of
from support.tables import column, values

AWKWARD = st.sampled_from([" a ", "NA", "007", "=1", "1,5", "[1]", "a;b", 'é\r\n"', "true", "1.0"])
NUMBER = st.floats(width=32, allow_nan=False, allow_infinity=False)
FEATURES = {
    "device": AWKWARD,
    "id": AWKWARD,
    "label": NUMBER,
    "Orders": st.booleans(),
    'a "b":int': NUMBER,
    "seen": st.datetimes().map(lambda moment: moment.isoformat()),
    "vector": st.lists(NUMBER, min_size=2, max_size=2),
    "tags": st.lists(AWKWARD, max_size=3),
}
UPSERTS = st.fixed_dictionaries(
    {"id": AWKWARD, "features": st.fixed_dictionaries({}, optional=FEATURES)},
    optional={"label": AWKWARD},
)


def read_back(snapshot, folder):
    export_tables(snapshot, folder)
    return Dataset.from_tables(folder / "edges.parquet", folder / "nodes.parquet")


@settings(max_examples=25)
@given(st.lists(UPSERTS, max_size=5))
def test_export_is_read_back_whole_and_merges_to_the_same_graph(tmp_path_factory, upserts):
    first = small_dataset(30)._snapshot
    edges = [(upsert["id"], "acct-0001") for upsert in upserts]
    live = changed(View.of(first), upsert_nodes=upserts, add_edges=edges)
    dataset = read_back(flattened(live), tmp_path_factory.mktemp("export"))
    view = View.of(dataset._snapshot)
    assert (Plain.of(view), view.schema, dataset.warnings) == (Plain.of(live), live.schema, ())
    assert all(view.record(view.row(n))[1][1] == live.record(live.row(n))[1][1] for n in live.ids())
    assert not list(Comparison(flattened(live), dataset._snapshot, False).changes())


def test_several_labels_are_read_back_whole(tmp_path):
    snapshot = column(tmp_path, ["['a;b', '1']", "[]", "", "['1']"], "label")._snapshot
    again = read_back(snapshot, tmp_path / "export")._snapshot
    assert Plain.of(View.of(again)) == Plain.of(View.of(snapshot))
    with pytest.raises(FewhopError, match="not an empty folder"):
        export_tables(snapshot, tmp_path / "export")


def test_graph_shows_how_to_read_a_small_import(tmp_path):
    live = View.of(column(tmp_path, ["US", "NA", "0123"], missing="")._snapshot)
    (path := tmp_path / "new.csv").write_text("x,account\nNA,p\n123,q\n")
    dataset = Dataset._read(None, path, None, Reading(Options(), live, merging=True))
    assert (list(View.of(dataset._snapshot).ids()), values(dataset)) == (["p", "q"], ["NA", "123"])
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
            fewhop("graph", "import", folder, *files, "--json", *more, cwd=tmp_path).stdout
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
    assert "may add only" in fewhop("graph", "import", folder, "--nodes", path, status=2).stderr
    assert replica_of(folder).view.version == 0


def test_import_does_not_take_labels_for_a_feature_or_a_typo_for_a_class(folder, tmp_path):
    (path := tmp_path / "n.csv").write_text("id,status\nacct-0001,Fraud\n")
    command = "graph", "import", folder, "--nodes", path, "--dry-run"
    assert "Add --label status" in fewhop(*command, status=2).stderr
    assert 'no class "Fraud"' in fewhop(*command, "--label", "status").stderr
