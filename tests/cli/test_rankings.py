"""Each command takes a ranking, or says why it cannot."""

import io
import json
import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
import tomlkit

from fewhop.core import FewhopError, Predictor
from fewhop.core.inference.tasks.ranking import Ranking, RankingDecision
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.ids import hash_ids
from fewhop.training import Dataset
from fewhop.training.evaluation.paired import Verdicts
from fewhop.training.evaluation.promotion import check_promotion
from support import baskets
from support.apps import App
from support.commands import run
from support.replicas import replica_of, write

AT, HORIZON = pd.Timestamp(baskets.TEST_FROM), pd.Timedelta(days=14)
CUSTOMERS = [f"c{number:03}" for number in range(150)]


@pytest.fixture
def folder(ranking, tmp_path):
    return shutil.copytree(ranking, tmp_path / "model")


def as_json(*arguments):
    return json.loads(run(*arguments, "--json"))


def predicted(*arguments):
    return pd.read_csv(io.StringIO(run("predict", *arguments)))


def written(graph, place):
    """Return the path of a graph.toml, beside a file for each of the graph's frames."""
    for name, table in graph["tables"].items():
        if "file" in table:
            table["file"].to_csv(place / f"{name}.csv", index=False)
            table["file"] = f"{name}.csv"
    (place / "graph.toml").write_text(tomlkit.dumps(graph))
    return place / "graph.toml"


def bought(after=AT):
    """Return the lines that count in the window after a time, each with its customer."""
    frames = baskets.tables()
    lines = frames["lines"].join(frames["orders"].set_index("id").customer_id, on="order_id")
    return lines[(lines["at"] > after) & (lines["at"] <= after + HORIZON) & (lines.quantity > 0)]


def send_six_more_weeks(folder):
    """The orders of the last six weeks come again, as new ones."""
    frames, shift, rows = baskets.tables(), pd.Timedelta(days=42), {}
    for name, column in (("orders", "id"), ("lines", "order_id")):
        later = frames[name].assign(at=frames[name]["at"] + shift)
        later = later[later["at"] > baskets.START + pd.Timedelta(days=baskets.DAYS)]
        rows[name] = later.assign(**{column: "n" + later[column]}).astype(str).to_dict("records")
    write(replica_of(folder), upsert_rows=rows)


def test_predict_gives_a_line_to_each_item_that_a_request_gets(folder, tmp_path, caplog):
    asked = [("c007", "2025-05-06"), ("c001", "2025-03-01"), ("c007", "2025-02-01")] * 2
    pd.DataFrame(asked, columns=["id", "at"]).to_csv(tmp_path / "ids.csv", index=False)
    out = tmp_path / "lists.parquet"
    run("predict", folder, "--input", tmp_path / "ids.csv", "--top-k", 50, "--out", out)
    found = duckdb.read_parquet(str(out)).df()
    with Predictor.open(folder) as predictor:
        replies = [predictor.predict([each], at=at, top_k=50) for each, at in asked]
    lines = [
        (each, at, rank, item.id, pytest.approx(item.score, abs=1e-5), 1)
        for (each, at), reply in zip(asked, replies, strict=True)
        for rank, item in enumerate(reply.predictions[0].items, 1)
    ]
    columns = found.assign(at=found["at"].str[:10])[
        ["id", "at", "rank", "item", "score", "release"]
    ]
    assert list(columns.itertuples(index=False, name=None)) == lines
    everyone = predicted(folder, "--at", AT)
    assert list(everyone) == ["id", "rank", "item", "score"]
    assert everyone.id.value_counts().to_dict() == dict.fromkeys(CUSTOMERS, 10)
    assert run("predict", folder, "nobody", "--skip-unknown") == "id,rank,item,score\n"
    assert predicted(folder, "c001", "--at", "2020-01-01").empty
    assert "No candidate was found for 1 of 1 rows" in caplog.text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict --scores", "each has its score already"),
        ("predict --embeddings", "A ranking gives no embedding"),
        ("predict --features", "ask with explain"),
        ("threshold --precision 0.9", "a list has no threshold"),
        ("refresh --students epic", "epic cannot rank. Choose from: features"),
    ],
)
def test_what_a_list_cannot_have_is_refused(folder, command, message):
    if command.startswith("refresh"):
        send_six_more_weeks(folder)
    with pytest.raises(FewhopError, match=message):
        run(*command.split(), folder)


def test_only_a_ranking_takes_a_number_of_items(trained):
    with pytest.raises(FewhopError, match="it is for a ranking"):
        run("predict", trained, "--top-k", 3)


def test_labels_and_inspect_show_the_items_of_each_window(tmp_path):
    graph = written(baskets.graph(), tmp_path)
    run("labels", "--graph", graph, "--out", tmp_path / "labels.csv")
    labels = pd.read_csv(tmp_path / "labels.csv", converters={"label": json.loads})
    expected = bought().groupby("customer_id").product_id.agg(lambda ids: sorted(set(ids)))
    assert labels[labels.split == "test"].set_index("id").label.to_dict() == expected.to_dict()

    task = as_json("inspect", "--graph", graph)["tasks"]["next"]
    counts = labels.label.explode().value_counts()
    assert (task["rows"], task["classes"], task["metric"]) == (len(labels), {}, "map")
    assert task["items"]["wanted"] == len(counts)
    assert list(task["items"]["commonest"].values()) == counts.tolist()[:8]
    assert task["over_time"][-1]["label"] == pytest.approx(expected.map(len).mean())
    shown = run("inspect", "--graph", graph, "--node", "c001")
    assert "Label: each product_id, of lines" in shown
    assert f"Items: {len(counts)} of products" in shown


def test_column_that_tells_the_commonest_labels_apart_is_no_leak():
    frames = baskets.tables()
    frames["customers"]["town"] = [f"town {number % 3}" for number in range(150)]
    orders = frames["orders"].set_index("id")
    towns = frames["lines"].order_id.map(orders.customer_id).str[1:].astype(int) % 3
    frames["lines"]["product_id"] = "p00" + towns.astype(str)
    assert len(Dataset.from_graph(baskets.graph(frames)).snapshot.examples().classes) == 3


def test_link_to_an_item_leaks_only_if_it_was_filled_in_afterwards():
    def with_link(products):
        graph = baskets.graph()
        customers = graph["tables"]["customers"]
        customers["file"]["product"] = customers["file"].id.map(products)
        customers |= {"links": {"product": "products"}, "time": False}
        return Dataset.from_graph(graph)

    with_link({each: f"p{number % 120:03}" for number, each in enumerate(CUSTOMERS)})  # a wish
    with pytest.raises(FewhopError, match='"product" gives the label away'):
        with_link(bought().groupby("customer_id").product_id.last())


def test_ranking_is_added_to_a_live_graph_and_comes_back_from_an_export(folder, tmp_path):
    def adding(**tasks):
        graph = {"tables": {"customers": {}}, "tasks": tasks}
        run("graph", "import", folder, "--graph", written(graph, tmp_path))

    spend = {key: baskets.NEXT[key] for key in ("table", "events", "horizon")}
    adding(fresh=baskets.NEXT | {"only_new": True}, spend=spend | {"target": "sum(quantity)"})
    with pytest.raises(FewhopError, match=r"fresh\.only_new: the live graph has true"):
        adding(fresh=baskets.NEXT)
    with pytest.raises(FewhopError, match=r"spend\.rank: the live graph has none"):
        adding(spend=baskets.NEXT)

    run("graph", "export", folder, "--out", tmp_path / "export")
    exported = tmp_path / "export" / "graph.toml"
    for name, keys in {"next": {}, "fresh": {"only_new": True}}.items():
        back = Dataset.from_graph(exported, name).snapshot.examples()
        direct = Dataset.from_graph(baskets.graph(**keys)).snapshot.examples()
        assert back.task.query == direct.task.query
        assert (back.classes, back.codes.tolist()) == (direct.classes, direct.codes.tolist())
    before = run("predict", folder, "c001", "--at", AT)
    run("graph", "import", folder, "--graph", exported, "--replace")
    assert run("predict", folder, "c001", "--at", AT) == before


def test_evaluate_gives_the_reports_figures_from_any_source(folder, tmp_path):
    report = ModelFolder(folder).current().report()
    scores = report.ranking.models["features"].all
    expected = pytest.approx({"map": scores.map, "recall": scores.recall, "ndcg": scores.ndcg})
    assert scores.map == pytest.approx(report.models["features"].test)
    lines = bought()[["customer_id", "product_id"]].rename(columns={"customer_id": "id"})
    lines.assign(time=AT, note="").to_csv(tmp_path / "bought.csv", index=False)
    run("labels", "--graph", written(baskets.graph(), tmp_path), "--out", tmp_path / "lists.csv")
    with App(folder, decision_log=tmp_path / "log") as server:
        server.post("/v1/predict", {"nodes": CUSTOMERS, "at": str(AT)})
    log = "--decisions", tmp_path / "log"
    for source in [
        (),
        log,
        ("--labels", tmp_path / "lists.csv"),
        (*log, "--labels", tmp_path / "bought.csv"),
    ]:
        found = as_json("evaluate", folder, *source)
        assert found["overall"]["nodes"] == report.nodes["test"]
        assert found["overall"]["metrics"] == expected
        assert found["by_release"][0]["promised"]["metrics"] == expected
        assert not any("top_k" in each for each in found["warnings"])

    send_six_more_weeks(folder)
    assert "ndcg" in run("evaluate", folder, "--html", tmp_path / "page.html")
    assert "Recall by week" in (tmp_path / "page.html").read_text()
    with App(folder, decision_log=tmp_path / "log") as server:
        server.post("/v1/predict", {"nodes": CUSTOMERS, "at": str(AT + HORIZON), "top_k": 3})
    warnings = as_json("evaluate", folder, *log)["warnings"]
    assert "lists had candidates, exclude or a top_k below 10" in warnings[-1]


def test_erased_item_is_in_no_list_and_no_file_even_after_a_restore(folder, tmp_path):
    send_six_more_weeks(folder)
    before = predicted(folder, "--at", AT)
    assert (before["item"] == "p001").sum() > 100
    run("erase", folder, "p001", "--table", "products")
    run("erase", folder, "c007")
    after = predicted(folder, "--at", AT, "--top-k", 120)
    assert "p001" not in set(after["item"])
    assert set(before.id) - set(after.id) == {"c007"}
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        assert not any(each in file.read_bytes() for each in (b"p001", b"c007")), file
    assert as_json("evaluate", folder)["matched"] > 300

    run("graph", "backup", folder, tmp_path / "backup")
    store = "--store", f"sqlite:///{tmp_path}/other.db"
    run("graph", "restore", folder, tmp_path / "backup", *store)
    assert predicted(folder, "--at", AT, "--top-k", 120, *store).equals(after)


def lists_of(random, popular):
    """Each list begins with so many of the popular items, and goes on with others of 10,000."""
    others = (random.choice(9_990, 10 - popular, replace=False) + 10 for _ in range(4_000))
    hashes = hash_ids(list(map(str, range(10_000))))
    chosen = np.array([hashes[[*range(popular), *each]] for each in others])
    return Verdicts(np.empty((len(chosen), 0)), chosen)


@pytest.mark.parametrize(
    ("wanting_popular", "new", "finding"),
    [
        (0.9, 10, "no_worse"),  # One list for everybody is the best that there is.
        (0.9, 3, "worse"),
        (0.03, 1, "worse"),  # It loses less than a point, which is most of its MAP.
        (0, 10, "worse"),  # The labels are noise.
    ],
)
def test_gate_is_fair_where_only_popularity_tells(wanting_popular, new, finding):
    random = np.random.default_rng(0)
    wanted = random.integers(np.where(random.random(4_000) < wanting_popular, 10, 10_000))
    kind = Ranking(RankingDecision(), "map", labels=tuple((str(each),) for each in wanted))
    pair, truth = (lists_of(random, new), lists_of(random, 10)), kind.truth(np.arange(4_000))
    assert check_promotion(kind, pair, {}, truth, np.zeros(4_000, bool), 0.01).finding == finding


def test_refresh_promotes_a_ranking_and_a_rollback_undoes_that(folder):
    send_six_more_weeks(folder)
    found = as_json("refresh", folder, "--margin", 0.05)
    assert (found["outcome"], found["report"]["release"]) == ("promoted", 2)
    assert found["judgement"]["new"] == pytest.approx(found["report"]["models"]["features"]["test"])
    assert "2 (current): validation map" in run("releases", folder)
    run("rollback", folder)
    assert as_json("evaluate", folder)["by_release"][0]["release"] == 1
    run("promote", folder, 2)
    assert as_json("evaluate", folder)["overall"]["score"] == pytest.approx(
        found["judgement"]["new"]
    )
