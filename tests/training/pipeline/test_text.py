"""A text column, from the table to an answer, and through the life of a graph."""

import json
import shutil

import pytest

from fewhop.core import FewhopError, Predictor
from fewhop.training import Dataset
from support.apps import App
from support.commands import run
from support.replicas import replica_of, write
from support.tables import column, values
from support.texts import WORDS, posts

MAX_CHARACTERS = 100_000


@pytest.fixture
def folder(trained_on_text, tmp_path):
    return shutil.copytree(trained_on_text, tmp_path / "model")


@pytest.mark.parametrize("model", ["teacher", "context"])
def test_new_node_is_known_by_its_own_text_or_by_its_neighbours(trained_on_text, model):
    with Predictor.open(trained_on_text) as predictor:
        for topic, words in WORDS.items():
            nodes = [{"features": {"body": f"Unheard-of {word.upper()}!"}} for word in words]
            friend = {"upsert_nodes": [{"id": "friend", "features": {"body": " ".join(words)}}]}
            reply = predictor.predict([*nodes, {"neighbors": ["friend"]}], model, assume=friend)
            assert [each.label for each in reply.predictions] == [topic] * 6


def test_text_and_its_answer_outlast_every_way_of_moving_the_graph(folder, tmp_path):
    node = {"id": "new", "features": {"age": 0.5, "body": " =SUM(A1)\r\n<b>足球比赛</b> NA "}}
    stored = {"age": 0.5, "body": "=SUM(A1)\r\n<b>足球比赛</b> NA"}
    with App(folder) as server:
        expected = server.predict(node, model="context")["predictions"]
        server.change(upsert_nodes=[node])
        assert server.get("/v1/graph/nodes/new")["features"] == stored
        assert server.get("/v1/models")["schema"][1]["kind"] == "text"

    def check():
        view = replica_of(folder).view
        assert view.features(view.row("new")) == stored
        with Predictor.open(folder) as predictor:
            assert predictor.predict(["new"]).predictions[0].scores == expected[0]["scores"]

    run("graph", "compact", folder)
    check()
    run("graph", "backup", folder, tmp_path / "backup")
    data = run("graph", "export", folder, "--out", tmp_path / "export").split()[-4:]
    for way in (
        ["import", *data],
        ["import", *data, "--replace"],
        ["restore", tmp_path / "backup", "--replace"],
    ):
        write(replica_of(folder), upsert_nodes=[{"id": "new", "features": {"body": "soup"}}])
        run("graph", way[0], folder, *way[1:])
        check()


def test_refresh_learns_the_words_that_changes_brought(folder):
    features = {"body": "election parliament"}
    upserts = [{"id": f"n{at}", "features": features, "label": "news"} for at in range(300)]
    write(replica_of(folder), upsert_nodes=upserts, extend=True)
    assert json.loads(run("refresh", folder, "--json"))["outcome"] == "promoted"
    with Predictor.open(folder) as predictor:
        reply = predictor.predict([{"features": {"body": "The parliamentary elections"}}])
    assert reply.predictions[0].label == "news"


def test_merge_does_not_make_a_new_text_column_a_category(folder, tmp_path):
    (path := tmp_path / "new.csv").write_text("id,title\np1,A title\n")
    with pytest.raises(FewhopError, match=r'no text column "title".*--replace'):
        run("graph", "import", folder, "--nodes", path, "--text", "title")


def test_warning_about_free_text_names_the_option(tmp_path):
    assert 'To keep it as text, add text="body".' in Dataset.from_tables(*posts(40)).warnings[0]
    assert 'add text="x".' in column(tmp_path, ["long " * 200, "short"]).warnings[0]


def test_one_long_text_does_not_widen_every_row(tmp_path):
    cells = [f"word {at}" for at in range(99)] + [" ".join(map(str, range(9_999)))]
    dataset = column(tmp_path, cells, text="x")
    assert (values(dataset), dataset.snapshot.arrays.features.shape[1]) == (cells, 48)
    with pytest.raises(FewhopError, match=r"row 3: .* 100,000 characters at most"):
        column(tmp_path, ["a", "b" * (MAX_CHARACTERS + 1)], text="x")
