"""Each command on linked tables."""

import csv
import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fewhop.cli.main import app
from fewhop.core import FewhopError, Predictor
from fewhop.core.graph.layouts import view_of
from fewhop.core.inference.tasks import shown
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import LEARNT
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import parse_time
from fewhop.training import Dataset, train
from fewhop.training.data import resplit
from fewhop.training.data.dataset.graph_toml.spec import TableSpec, TaskSection
from fewhop.training.data.holdout import holdout, holdout_size, with_holdout
from fewhop.training.data.sources.public.payments import generate_payments
from support import shops
from support.linked import LONGER
from support.payments import as_read, frames
from support.replicas import replica_of, write

DAY = 86_400 * 10**6
DOCS = Path(__file__).parents[2] / "docs"
GUIDE = (DOCS / "guides/linked-tables.md").read_text()
GRAPH = re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1]


@pytest.fixture
def folder(linked, tmp_path):
    return Path(shutil.copytree(linked, tmp_path / "models/fraud"))


def fewhop(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def as_json(*arguments):
    return json.loads(fewhop(*arguments, "--json"))


def save(folder, tables, graph=GRAPH):
    folder.mkdir(exist_ok=True)
    for name, frame in tables.items():
        frame.to_csv(folder / f"{'labels' if name == 'fraud' else name}.csv", index=False)
    (folder / "graph.toml").write_text(graph)
    return folder / "graph.toml"


def next_year():
    """With other accounts."""
    spec, later = generate_payments(1500, seed=1), {}
    for name in frames():
        later[name] = frame = (spec["tables"] | spec["tasks"])[name]["file"].copy()
        for column in frame.select_dtypes("datetime"):
            frame[column] += pd.Timedelta(days=365)
        for column in {"account_id", "device_id", "payer", "payee"}.intersection(frame):
            frame[column] = "n" + frame[column]
    return later


def live(folder):
    return replica_of(folder).view.compacted()


def test_guide_leads_from_files_to_answers(folder, tmp_path, monkeypatch):
    """But for its training, whose result is the fixture."""
    monkeypatch.chdir(tmp_path)
    save(tmp_path, frames()).unlink()
    init, inspect, _, predict = (shlex.split(c)[1:] for c in re.findall(r"```sh\n(.*)", GUIDE))
    fewhop(*init)
    assert tomllib.loads(Path("graph.toml").read_text()) == tomllib.loads(GRAPH)
    with pytest.raises(FewhopError, match=r"graph\.toml exists"):
        fewhop(*init)
    assert fewhop(*inspect).startswith(re.search(r"```\n(Table.*?)```", GUIDE, re.DOTALL)[1])
    assert re.fullmatch(r"id,label,confidence\na1100,.*\na1200,.*\n", fewhop(*predict))

    found, logins = as_json(*inspect), frames()["logins"]
    own = logins["at"][logins.account_id == "a1100"]
    at = own.iloc[1]
    past = as_json(*inspect[:-1], at)["node"]["timeline"][0]
    assert (past["count"], past["rows"][0]["at"]) == (2, f"{at.isoformat()}Z")
    assert found["tasks"]["fraud"]["classes"]["1"] == frames()["fraud"].fraud.sum()


def test_reference_lists_every_key():
    listed = set(
        re.findall(r"^\| `(\w+)` \|", (DOCS / "reference/graph-toml.md").read_text(), re.M)
    )
    fields = TableSpec.model_fields | TaskSection.model_fields
    assert listed >= {field.alias or name for name, field in fields.items()}


def test_report_page_has_the_periods_and_what_the_student_leans_on(linked):
    release = ModelFolder(linked).current()
    report, page = release.report(), release.read("report.html").decode()
    for period, group in report.models[report.default_model].by_period.items():
        assert re.search(
            f"{period}</th><td>{group.nodes}</td>.*?{shown(report.metric, group.score)}", page
        )
    assert all(f"<bdi>{name}</bdi>" in page for name in ("logins", "payments.payee", "fraud"))


def test_predict_scores_each_id_at_its_own_time(folder, tmp_path):
    labels = frames()["fraud"].tail(20)
    labels.to_csv(path := tmp_path / "labels.csv", index=False)
    rows = list(csv.DictReader(fewhop("predict", folder, "--input", path, "--scores").splitlines()))
    with Predictor.open(folder) as predictor:
        for row, label in zip(rows, labels.itertuples(), strict=True):
            reply = predictor.predict([label.account_id], at=label.decided_at)
            assert (row["id"], row["at"]) == (label.account_id, reply.at)
            assert float(row["score_1"]) == pytest.approx(
                reply.predictions[0].scores["1"], abs=1e-5
            )

    printed = fewhop("predict", folder, "--at", "2025-02-01").splitlines()[1:]
    accounts, payments = frames()["accounts"], frames()["payments"]
    known = {*accounts.account_id[accounts.signup_at <= "2025-02-01"]}
    known |= {*payments.payee[payments["at"] <= "2025-02-01"]}
    assert [line.split(",")[0] for line in printed] == sorted(known)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bound --dataset payments --teacher-layers 3", "these are linked tables"),
        ("inspect --graph g.toml --label x", "--label does not go with --graph"),
        ("inspect --dataset demo --node 1 --at 2025-01-01", "--at is the time"),
        ("predict {folder} a1100 --at soon", '--at must be a time .*, not "soon"'),
        ("graph import {folder} --dataset demo", "The live graph is linked tables"),
    ],
)
def test_mistake_names_its_remedy(folder, arguments, message):
    with pytest.raises(FewhopError, match=message):
        fewhop(*arguments.format(folder=folder).split())


def test_import_adds_only_what_is_new_and_an_export_reads_back_whole(folder, tmp_path):
    accounts, logins, _, labels = frames().values()
    news = {
        "accounts": accounts.head(3).assign(country=["XX", None, accounts.country[2]]),
        "logins": pd.concat([logins.tail(5), logins.tail(1)]),
        "payments": frames()["payments"].head(0),
        "fraud": labels.tail(2).assign(fraud=lambda frame: 1 - frame.fraud),
    }
    graph = save(tmp_path / "news", news)
    counts = "rows_added", "rows_updated", "labels_added", "labels_updated"
    for expected in ([1, 1, 0, 2], [0, 0, 0, 0]):
        found = as_json("graph", "import", folder, "--graph", graph)
        assert [found[name] for name in counts] == expected
    awkward = {"account_id": "NA", "device_id": "007", "at": "2025-05-05T05:05:05.000001+02:00"}
    write(
        replica_of(folder), upsert_rows={"logins": [awkward]}, remove_rows={"accounts": ["a1500"]}
    )

    before = live(folder).parts()
    fewhop("graph", "export", folder, "--out", tmp_path / "out")
    done = as_json("graph", "import", folder, "--graph", tmp_path / "out/graph.toml", "--replace")
    assert not any(done[name] for name in (*counts, "rows_removed", "labels_removed"))
    first, second = (
        [parts["tables.rows"][:, :7].tolist(), parts["tables.text"].tobytes()]
        for parts in (before, live(folder).parts())
    )
    assert first == second

    graph.write_text(GRAPH.replace('links.payee = "accounts"', ""))
    with pytest.raises(FewhopError, match=r"tables.payments.links: the live graph has payer to"):
        fewhop("graph", "import", folder, "--graph", graph)


def test_refresh_learns_later_labels_and_is_judged_on_the_latest(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(resplit, "now", lambda: parse_time("2026-11-01"))
    for module in ("core.graph.temporal.timing", "training.data.dataset.graph_toml.row_times"):
        monkeypatch.setattr(f"fewhop.{module}.now", lambda: parse_time("2027-01-01"))
    later = next_year()
    fewhop("graph", "import", folder, "--graph", save(tmp_path / "later", later))
    result = as_json("refresh", folder, "--margin", "0.2", "--students", "features")
    assert (result["outcome"], result["written"]) == ("promoted", result["holdout"])

    from sklearn.metrics import roc_auc_score

    latest = later["fraud"].query("reported_at <= '2026-11-01'").sort_values("decided_at")
    latest = latest.tail(result["holdout"])
    latest.to_csv(tmp_path / "latest.csv", index=False)

    def served():
        printed = fewhop("predict", folder, "--input", tmp_path / "latest.csv", "--scores")
        scores = [float(row["score_1"]) for row in csv.DictReader(printed.splitlines())]
        return pytest.approx(roc_auc_score(latest.fraud, scores), abs=1e-4)

    assert result["judgement"]["new"] == served()
    assert as_json("refresh", folder, "--students", "features")["outcome"] == "unchanged"
    examples = live(folder).examples()
    for number, year in ((1, "2025"), (2, "2026")):
        learnt = np.isin(examples.hashes, ModelFolder(folder).release(number).hashes(LEARNT))
        last = np.datetime64(int(examples.seeds.times[learnt].max()), "us")
        assert np.datetime64(f"{year}-03") < last < latest.decided_at.min()
    fewhop("rollback", folder)
    assert result["judgement"]["current"] == served()


def test_refresh_leaves_out_examples_whose_past_was_forgotten(linked):
    view = as_read(linked, keep=200 * DAY)
    for forget, first_day in ((False, "2025-01-02"), (True, "2025-09-22")):
        kept = view.compacted(forget)
        split = with_holdout(kept, holdout_size(kept, None))
        examples = split.examples()
        used = examples.seeds.times[examples.split != Split.UNUSED]
        assert 0 <= used.min() - parse_time(first_day) < 3 * DAY
        assert examples.seeds.times[holdout(split, kept, None)[0]].max() == used.max()


def test_compact_drops_old_rows_even_if_nothing_has_changed(folder, tmp_path):
    graph = save(tmp_path, frames(), GRAPH.replace('"logins.csv"', '"logins.csv"\nkeep = "40d"'))
    fewhop("graph", "import", folder, "--graph", graph, "--replace")
    before = fewhop("predict", folder, "--at", "2026-01-02", "--scores")
    for _ in range(2):
        assert "graph version 2 " in fewhop("graph", "compact", folder)
    newest = max(frames()[name]["at"].max() for name in ("logins", "payments"))
    old = frames()["logins"]["at"] < newest - pd.Timedelta(days=40)
    assert live(folder).size[0] == as_read(folder).size[0] - old.sum()
    assert fewhop("predict", folder, "--at", "2026-01-02", "--scores") == before
    result = as_json("refresh", folder)
    assert (result["outcome"], result["report"]) == ("inconclusive", None)


def test_number_is_learnt_from_the_texts_of_a_rows_past(tmp_path):
    graph, folder = shops.write(tmp_path, shops.tables()), tmp_path / "model"
    report = train(Dataset.from_graph(graph), folder, config=LONGER)
    assert min(report.models[name].test for name in LONGER["students"]) > 0.7
    assert next(iter(report.reliance)).startswith("reviews")
    with Predictor.open(folder) as predictor:

        def takings(body):
            review = {"shop": "s1", "buyer": "b1", "at": "2025-01-13", "stars": 3, "body": body}
            assume = {"upsert_rows": {"reviews": [review]}}
            return predictor.predict(["s1"], at="2025-01-15", assume=assume).predictions[0].value

        assert takings("LOVELY blue box!") > takings("Broken blue box!") + 50

    fewhop("graph", "export", folder, "--out", tmp_path / "out")
    again = Dataset.from_graph(tmp_path / "out/graph.toml").snapshot.parts()
    for name, array in live(folder).parts().items():
        assert again[name].tobytes() == array.tobytes(), name


def test_classes_in_a_table_without_times_are_learnt_from_peers(tmp_path):
    random, genres = np.random.default_rng(0), ["comedy", "drama", "horror"]
    films = [
        {
            "film": f"f{n}",
            "director": f"d{n % 30}",
            "year": random.integers(50),
            "genre": genres[n % 3],
        }
        for n in range(450)
    ]
    text = """
        tables.directors = {}
        tables.films = { file = "films.csv", id = "film", links = { director = "directors" } }
        tasks.genre = { table = "films", label = "genre" }
    """
    graph, folder = shops.write(tmp_path, {"films": films[:300]}, text), tmp_path / "model"
    report = train(Dataset.from_graph(graph), folder, config=LONGER)
    assert min(report.models[name].test for name in LONGER["students"]) > 0.9

    new = [*films[300:], {"film": "next", "director": "d2", "year": 1, "genre": ""}]
    fewhop("graph", "import", folder, "--graph", shops.write(tmp_path, {"films": new}, text))
    assert fewhop("predict", folder, "next").splitlines()[1].startswith("next,horror,")
    fewhop("graph", "export", folder, "--out", tmp_path / "out")
    exported = Dataset.from_graph(tmp_path / "out/graph.toml").snapshot
    assert (exported.size[0], exported.schema.task().in_table) == (451, True)

    graph = live(folder)
    split = with_holdout(graph)
    rows, written = holdout(split, graph, ModelFolder(folder).current().hashes(LEARNT))
    assert (len(rows) - written.sum(), 15 < written.sum() < 45) == (60, True)
    view = view_of(split)
    held = view.ids_of(split.examples().seeds[rows])
    assert not any(view.describe(film, slice(0, 1)).labels for film in held)
