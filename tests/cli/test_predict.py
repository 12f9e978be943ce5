import csv
import shutil

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from fewhop.cli.main import app
from fewhop.core import FewhopError, Predictor
from fewhop.core.inference import bulk
from fewhop.core.inference.tasks.classification import ClassDecision
from fewhop.core.inference.tasks.multilabel import MultilabelDecision
from support.apps import App
from support.processes import fewhop
from support.replicas import replica_of, write


@pytest.fixture
def folder(trained_on_text, tmp_path):
    return shutil.copytree(trained_on_text, tmp_path / "model")


def predict(*arguments):
    return CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False).stdout


def test_parquet_has_every_node_with_the_answers_of_http(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "_PART_ROWS", 30)
    write(replica_of(folder), upsert_nodes=[{"id": "=1+1"}], remove_nodes=["p0"])
    (place := tmp_path / "day=[1]").mkdir()
    assert predict(folder, "--scores", "--embeddings", "--out", place / "all.parquet") == ""
    assert [path.name for path in place.iterdir()] == ["all.parquet"]
    table = pl.read_parquet((place / "all.parquet").read_bytes())
    assert table["id"].to_list() == [*sorted(f"p{at}" for at in range(1, 400)), "=1+1"]
    with App(folder) as server:
        reply = server.post("/v1/predict", {"nodes": table["id"].to_list(), "embedding": True})
    for row, each in zip(table.iter_rows(named=True), reply["predictions"], strict=True):
        expected = {name: each[name] for name in ("id", "label", "confidence", "model")}
        expected |= {f"score_{name}": score for name, score in each["scores"].items()}
        np.testing.assert_allclose(row.pop("embedding"), each["embedding"], atol=1e-5)
        assert row == pytest.approx(expected | {"release": 1, "graph_version": 1}, abs=1e-5)


@pytest.mark.parametrize(
    "content", ["p7\np2\nnobody\np7\n", "note;post\nx;p7\nx;p2\nx;nobody\ny;p7\n"]
)
def test_input_is_answered_row_by_row(folder, tmp_path, content):
    (path := tmp_path / "ids.csv").write_text(content)
    expected = predict(folder, "p7", "p2", "p7")
    assert [line[:3] for line in expected.splitlines()] == ["id,", "p7,", "p2,", "p7,"]
    assert predict(folder, "--input", path, "--skip-unknown") == expected
    with pytest.raises(FewhopError, match='no node "nobody"'):
        predict(folder, "--input", path, "--out", tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_csv_file_keeps_a_formula_as_text_and_says_where_it_is_from(folder, tmp_path):
    write(replica_of(folder), upsert_nodes=[{"id": "=A1,é"}])
    predict(folder, "=A1,é", "--scores", "--embeddings", "--out", path := tmp_path / "out.csv")
    (row,) = csv.DictReader(path.read_text("utf-8").splitlines())
    expected = Predictor.open(folder).predict(["=A1,é"], embedding=True).predictions[0]
    assert (row["id"], row["release"], row["graph_version"]) == ("'=A1,é", "1", "1")
    found = [float(value) for name, value in row.items() if name.startswith(("score_f", "embed"))]
    assert found == pytest.approx([expected.scores["food"], *expected.embedding], abs=1e-5)


def test_no_rows_still_give_the_columns(folder, tmp_path):
    predict(folder, "nobody", "--skip-unknown", "--embeddings", "--out", tmp_path / "no.parquet")
    table = pl.read_parquet(tmp_path / "no.parquet")
    kinds = [table.schema[name] for name in ("id", "confidence", "embedding")]
    assert (len(table), kinds) == (0, [pl.String, pl.Float32, pl.List(pl.Float32)])


@pytest.mark.parametrize(
    "options",
    [{}, {"threshold": 0.2, "positive_class": "b"}, {"threshold": 0.3, "multilabel": True}],
)
def test_columns_hold_what_predictions_do(options):
    options = dict(options)
    kind = MultilabelDecision if options.pop("multilabel", False) else ClassDecision
    decision = kind(("a", "b", "c"), **options)
    scores = np.random.default_rng(0).dirichlet(np.ones(3), 50).astype(np.float32)
    expected = [decision.prediction(None, row, 1, "") for row in scores]
    found = zip(*decision.columns(scores).values(), strict=True)
    assert list(found) == [(";".join(each.labels), each.confidence) for each in expected]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out scores.xlsx", "a .csv or a .parquet file"),
        ("--out nowhere/scores.csv", "a folder that exists"),
        ("p1 --input ids.csv", "not both"),
    ],
)
def test_mistake_is_refused_before_any_work(arguments, message):
    with pytest.raises(FewhopError, match=message):
        predict("no-folder", *arguments.split())


def test_scores_do_not_replace_the_file_of_ids(trained, tmp_path):
    (ids := tmp_path / "ids.csv").write_text("id,note\nacct-0001,keep me\n")
    done = fewhop("predict", trained, "--input", ids, "--out", "ids.csv", cwd=tmp_path, status=2)
    assert "which is the --input" in done.stderr
    assert "keep me" in ids.read_text()
