"""Which columns give the label away, on plain graphs. Linked tables use the same measure."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fewhop.core import FewhopError
from fewhop.training import Dataset
from fewhop.training.data.dataset.export.folder import export_graph
from support.commands import run
from support.tables import column

COUNT = 3_000
EDGES = pd.DataFrame({"source": [0], "target": [1]})


def read(label, cells, **options):
    nodes = pd.DataFrame({"id": range(len(label)), "label": label, "x": cells})
    return Dataset.from_tables(EDGES, nodes, **options)


def of_arrays(label, x, **options):
    return Dataset.from_pyg(SimpleNamespace(edge_index=EDGES.to_numpy().T, y=label, x=x), **options)


def chance(random, share, count=COUNT):
    return random.random(count) < share


def pick(random, *values):
    return random.choice(np.array(values, object), COUNT)


LEAKS = {
    "a status": lambda bad, r: np.where(bad, "blocked", "active"),
    "several statuses": lambda bad, r: np.where(
        bad, pick(r, "blocked", "closed", "review"), pick(r, "active", "dormant", "new")
    ),
    "numbered statuses": lambda bad, r: np.where(
        bad, r.choice([2, 5], COUNT), r.choice([1, 3, 6], COUNT)
    ),
    "a status that is wrong for 3% of all": lambda bad, r: bad ^ chance(r, 0.03),
    "a status that two frauds in three have": lambda bad, r: bad & chance(r, 2 / 3),
    "an amount": lambda bad, r: np.where(bad, r.lognormal(4, 1, COUNT), 0),
    "a score": lambda bad, r: r.normal(5 * bad, 1),
    "a date that others lack": lambda bad, r: np.where(
        bad, pick(r, "2024-05-01", "2024-06-09"), None
    ),
    "a number that frauds lack": lambda bad, r: np.where(bad, np.nan, r.normal(size=COUNT)),
    "a tag": lambda bad, r: np.where(bad, '["web", "banned"]', pick(r, '["web"]', '["app"]')),
}
HONEST = {
    "a score with an AUC of 0.92": lambda bad, r: r.normal(2 * bad, 1),
    "a flag that is right nine times in ten": lambda bad, r: bad ^ chance(r, 0.1),
    "a sure sign of one fraud in four": lambda bad, r: bad & chance(r, 0.25),
    "a channel that all frauds use, and half of the rest": lambda bad, r: bad | chance(r, 0.5),
    "many categories": lambda bad, r: [f"shop{n}" for n in r.integers(400, size=COUNT)],
}


@pytest.mark.parametrize("name", LEAKS)
def test_column_that_gives_a_rare_label_away_is_refused_by_name(name):
    random = np.random.default_rng(0)
    bad = chance(random, 0.04)
    with pytest.raises(FewhopError, match=r'"x" gives the label away.*ignore="x".*allow="x"'):
        read(bad, LEAKS[name](bad, random))


@pytest.mark.parametrize("share", [0.04, 0.5])
@pytest.mark.parametrize("name", HONEST)
def test_column_that_only_predicts_well_is_kept(name, share):
    random = np.random.default_rng(0)
    bad = chance(random, share)
    assert "x" in read(bad, HONEST[name](bad, random)).snapshot.feature_schema.fields


def test_noise_is_never_taken_for_a_leak_however_few_the_labels():
    random = np.random.default_rng(0)
    for count, positives in [(20, 10), (24, 12), (60, 10), (300, 11), (2_000, 10)]:
        label = (np.arange(count) < positives).astype(int)
        noise = random.normal(size=(count, 400))
        assert of_arrays(label, np.c_[noise, noise.round()]).snapshot.size[0] == count


def test_one_feature_among_hundreds_is_found_though_few_nodes_are_frauds():
    random = np.random.default_rng(0)
    bad, x = chance(random, 0.005, 12_000), random.random((12_000, 300), np.float32)
    x[:, 217] = bad * random.lognormal(0, 1, len(bad))
    with pytest.raises(FewhopError, match=r'^The column "x217" gives[^\n]*$'):
        of_arrays(bad.astype(int), x)
    assert of_arrays(bad.astype(int), x, allow="x217").snapshot.size[0] == len(bad)


def test_name_of_one_of_many_classes_is_a_leak():
    label = np.random.default_rng(0).integers(80, size=COUNT)
    with pytest.raises(FewhopError, match='"x" gives the label away'):
        read(label, [f"department {number}" for number in label])


def test_status_that_two_kinds_of_fraud_share_is_a_leak():
    label = np.random.default_rng(0).choice(["ok", "stolen", "fake"], COUNT, p=[0.9, 0.05, 0.05])
    with pytest.raises(FewhopError, match='"x" gives the label away'):
        read(label, np.where(label == "ok", "active", "blocked"))


def test_allow_lets_only_the_named_column_through_and_an_export_remembers_it(tmp_path):
    bad = np.arange(100) % 4 == 0
    nodes = pd.DataFrame({"id": range(100), "label": bad, "Banned": bad, "score": bad * 2.5})
    with pytest.raises(FewhopError, match=r'"Banned" gives(.|\n)*"score" gives'):
        Dataset.from_tables(EDGES, nodes)
    with pytest.raises(FewhopError, match=r'^The column "score" gives[^\n]*$'):
        Dataset.from_tables(EDGES, nodes, allow="banned")
    with pytest.raises(FewhopError, match=r'allow: there is no column "\*"'):
        Dataset.from_tables(EDGES, nodes, allow="*")
    allowed = Dataset.from_tables(EDGES, nodes, allow="Banned,score").snapshot
    export_graph(allowed, out := tmp_path / "out")
    again = Dataset.from_tables(out / "edges.parquet", out / "nodes.parquet").snapshot
    assert again.fingerprint == allowed.fingerprint


def test_command_takes_allow_which_leaves_the_fingerprint_alone(tmp_path):
    plain, allowed = (column(tmp_path, [1, 2, 3], allow=names) for names in ((), "x"))
    assert plain.snapshot.fingerprint == allowed.snapshot.fingerprint
    column(tmp_path, [number // 3 % 2 for number in range(60)], allow="x")
    files = "inspect", "--edges", tmp_path / "edges.csv", "--nodes", tmp_path / "column.csv"
    with pytest.raises(FewhopError, match='"x" gives the label away'):
        run(*files)
    assert "60 labelled" in run(*files, "--allow", "x")
