"""fewhop evaluate and fewhop threshold, against scikit-learn on what a service really answered."""

import json
import shutil
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from fewhop.cli.commands.evaluate import evaluate, threshold
from fewhop.cli.commands.graph import fill
from fewhop.cli.commands.releases import rollback
from fewhop.core import FewhopError, Predictor
from fewhop.core.errors import flag, spelling_options
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.labels import code_numbers
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import format_time
from fewhop.training.evaluation.outcomes.labels import LabelFile, read_late_labels
from fewhop.training.evaluation.outcomes.sources import Sources
from fewhop.training.evaluation.outcomes.threshold import refitted
from support.apps import App
from support.processes import eventually, fewhop
from support.replicas import compact


@pytest.fixture(autouse=True)
def options_as_flags():
    """These tests call the commands' functions, which the command line would wrap like this."""
    with spelling_options(flag):
        yield


def labels_of(folder, state=Split.TEST):
    snapshot = read_snapshot(folder / "graph.snapshot")
    examples = snapshot.examples()
    chosen = examples.split == state
    ids, codes = (
        snapshot.table(examples.task.table).ids(examples.rows[chosen]),
        examples.codes[chosen],
    )
    labels = [examples.classes[c] for c in codes] if examples.classes else code_numbers(codes)
    if not examples.task.timed:
        return pd.DataFrame({"id": ids, "outcome": labels})
    times = map(format_time, examples.seeds.times[chosen].tolist())
    return pd.DataFrame({"account_id": ids, "decided_at": times, "fraud": map(int, labels)})


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


def ask(app, examples):
    bodies = ({"nodes": [node], "at": at} for node, at, _ in examples.to_numpy().tolist())
    replies = [app.post("/v1/predict", body) for body in bodies]
    found = [
        (r["release"], p["scores"]["1"], int(p["label"])) for r in replies for p in r["predictions"]
    ]
    return examples.assign(
        **dict(zip(("release", "score", "given"), zip(*found, strict=True), strict=True))
    )


def check(figures, part):
    truth, ranked = part["fraud"], part["fraud"].nunique() == 2
    assert figures["nodes"] == len(part)
    assert figures["score"] == (
        pytest.approx(metrics.roc_auc_score(truth, part["score"])) if ranked else None
    )
    for name, rate in (("precision", metrics.precision_score), ("recall", metrics.recall_score)):
        wanted = rate(truth, part["given"], zero_division=np.nan)
        assert figures.get(name, np.nan) == pytest.approx(wanted, nan_ok=True)


@pytest.fixture(scope="module")
def replayed(linked, tmp_path_factory):
    """The test examples, of which the later half was decided after a threshold was moved."""
    place = tmp_path_factory.mktemp("replayed")
    folder, examples = shutil.copytree(linked, place / "model"), labels_of(linked)
    with App(folder, decision_log=place / "log") as app:
        first = {"nodes": [examples["account_id"][0]], "at": examples["decided_at"][0]}
        what_if = {"remove_rows": {"accounts": examples["account_id"][1:].tolist()}}
        for model in app.dispatcher.releases.only.scorer.models:
            app.post(f"/v1/console/models/{model}/predict", first | {"assume": what_if})
        early = ask(app, examples[: len(examples) // 2])
        threshold(folder, 0.3)
        eventually(lambda: app.dispatcher.releases.only.number == 2)
        late = ask(app, examples[len(examples) // 2 :])
        ids = examples["account_id"].tolist()
        app.post("/v1/predict", {"nodes": ids, "at": "2026-03-01"})  # long after, so no decision's
        app.post("/v1/compare", {"nodes": ids[:1], "at": examples["decided_at"][0]})
    return folder, place / "log", saved(examples, place / "labels.csv"), pd.concat([early, late])


@pytest.fixture
def run(capsys):
    def printed(command, *arguments, **options):
        capsys.readouterr()
        command(*arguments, as_json=True, **options)
        return json.loads(capsys.readouterr().out)

    return printed


def test_logged_decisions_get_the_figures_that_scikit_learn_gives(replayed, tmp_path):
    folder, log, labels, answers = replayed
    options = "--labels", labels, "--decisions", log, "--html", tmp_path / "page.html"
    found = json.loads(fewhop("evaluate", folder, *options, "--json").stdout)
    check(found["overall"], answers)
    assert [each["release"] for each in found["by_release"]] == [1, 2]
    for each in found["by_release"]:
        check(each["achieved"], answers[answers["release"] == each["release"]])
        report = ModelFolder.at(folder).release(each["release"]).report().models[each["model"]]
        promised = each["promised"]["score"], each["promised"].get("recall")
        assert promised == (report.test, report.classes["1"].recall)
    weeks = pd.to_datetime(answers["decided_at"]).dt.tz_localize(None).dt.to_period("W")
    assert list(found["by_week"]) == [str(week.start_time.date()) for week in weeks.unique()]
    for figures, (_, part) in zip(found["by_week"].values(), answers.groupby(weeks), strict=True):
        check(figures, part)
    sure = np.where(answers["given"], answers["score"], 1 - answers["score"])
    gaps = (sure - (answers["given"] == answers["fraud"])).groupby((sure * 15).astype(int)).sum()
    error = gaps.abs().sum() / len(sure)
    assert found["overall"]["calibration_error"] == pytest.approx(error, abs=1e-6)
    assert (tmp_path / "page.html").read_text().count("<svg") == 4


def test_labels_as_other_tools_save_them_give_the_same_figures(replayed, run, tmp_path):
    folder, log, labels, _ = replayed
    clean = run(evaluate, folder, labels, log)
    frame = pd.read_csv(labels, parse_dates=["decided_at"])
    frame = frame.assign(
        fraud=frame["fraud"] == 1, decided_at=frame["decided_at"] - pd.Timedelta("3s")
    )
    frame = pd.concat([frame, frame[:3], pd.DataFrame({"account_id": ["a1000"]})])
    frame.rename(columns=str.upper).to_csv(tmp_path / "excel.csv", sep=";", encoding="utf-16")
    other = run(evaluate, folder, tmp_path / "excel.csv", log)
    assert other | {"warnings": []} == clean | {"warnings": []}
    assert "3 repeated labels" in other["warnings"][0]


def test_release_on_its_own_test_labels_gets_its_reports_figures(linked, replayed, run, tmp_path):
    found = run(evaluate, linked, replayed[2])
    (each,) = found["by_release"]
    assert each["achieved"] == pytest.approx(
        each["promised"] | {"flagged": each["achieved"]["flagged"]}
    )
    assert found["warnings"] == []
    learnt = labels_of(linked, Split.VALID)[:7]
    mixed = run(evaluate, linked, saved(pd.concat([learnt, labels_of(linked)]), tmp_path / "m.csv"))
    assert (mixed["overall"], mixed["matched"]) == (found["overall"], found["matched"])
    assert "Left out 7 labels that release 1 was trained" in mixed["warnings"][0]
    with pytest.raises(FewhopError, match="Give labels that came later"):
        evaluate(linked, saved(learnt, tmp_path / "v.csv"))


def test_logged_decisions_on_labels_that_the_release_learnt_are_left_out(linked, run, tmp_path):
    examples = pd.concat([labels_of(linked, Split.TRAIN)[:3], labels_of(linked)[:4]])
    with App(shutil.copytree(linked, tmp_path / "model"), decision_log=tmp_path / "log") as app:
        ask(app, examples)
    for columns in (examples, examples.drop(columns="decided_at")):
        found = run(evaluate, linked, saved(columns, tmp_path / "l.csv"), tmp_path / "log")
        assert (found["overall"]["nodes"], found["warnings"][0][:17]) == (4, "Left out 3 labels")


@pytest.mark.parametrize(
    ("classes", "several", "cells", "wanted"),
    [
        (("a", "b", "c"), True, ["b|a", "c"], [("a", "b"), ("c",)]),
        (("a, b", "c", "d"), True, ["a, b;c", "d"], [("a, b", "c"), ("d",)]),
        (("a", "b", "c"), True, ["[a, b]", "[]"], [("a", "b"), ()]),
        (("a", "a|b", "b"), False, ["a|b", "a"], [("a|b",), ("a",)]),
    ],
)
def test_releases_classes_say_how_a_cell_of_labels_is_split(
    linked, tmp_path, classes, several, cells, wanted
):
    manifest = ModelFolder.at(linked).release(1).manifest
    manifest = manifest.model_copy(update={"classes": classes, "multilabel": several})
    path = saved(pd.DataFrame({"account_id": ["x", "y"], "fraud": cells}), tmp_path / "l.csv")
    view = view_of(read_snapshot(linked / "graph.snapshot"))
    labels = read_late_labels(LabelFile(path), view, manifest)
    assert (labels.values, labels.warnings) == (wanted, [])


def test_several_classes_are_judged_on_each_nodes_first_decision(folder, run, tmp_path, capsys):
    frame = labels_of(folder).assign(note="x")
    with App(folder, decision_log=tmp_path / "log") as app:
        given = [each["label"] for each in app.predict(*frame["id"])["predictions"]]
        app.change(upsert_nodes=[{"id": each, "features": None} for each in frame["id"]])
        app.predict(*frame["id"])
    found = run(evaluate, folder, labels := saved(frame, tmp_path / "l.csv"), tmp_path / "log")
    rates = metrics.precision_recall_fscore_support(frame["outcome"], given, average="macro")
    assert [found["overall"][name] for name in ("precision", "recall")] == pytest.approx(rates[:2])
    accuracy = metrics.accuracy_score(frame["outcome"], given)
    assert found["overall"]["score"] == pytest.approx(accuracy)
    assert run(evaluate, folder, labels)["overall"]["score"] != accuracy
    evaluate(folder, labels, tmp_path / "log")
    assert f"{accuracy:.1%}" in capsys.readouterr().out


def test_numbers_are_judged_and_have_no_threshold(numbers_folder, run, tmp_path):
    frame = labels_of(numbers_folder)
    with App(numbers_folder, decision_log=tmp_path / "log") as app:
        given = pd.DataFrame(app.post("/v1/predict", {"nodes": [*frame["id"]]})["predictions"])
    low, high = np.transpose([*given["interval"]])
    for log in (tmp_path / "log", None):
        labels, page = saved(frame, tmp_path / "l.csv"), log and tmp_path / "page.html"
        found = run(evaluate, numbers_folder, labels, log, page=page)["overall"]
        r2 = metrics.r2_score(frame["outcome"], given["value"])
        assert found["metrics"]["r2"] == pytest.approx(r2, abs=1e-5)
        assert found["coverage"] == pytest.approx(
            frame["outcome"].between(low, high).mean(), abs=0.01
        )
    with pytest.raises(FewhopError, match="predicts numbers"):
        threshold(numbers_folder, 0.9)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("account_id,decided_at,fraud\nnobody,2025-11-01,1", "none for these labels' ids"),
        ("account_id,decided_at,fraud\n{},2024-11-01,1", "widen --within"),
        ("account_id,decided_at,fraud\n{},01/02/2025,1", "row 2: column .* must be a time"),
        ("account_id,decided_at,fraud\n{},,1", "row 2: the row has no time"),
        ("account_id,fraud\n{0},1\n{0},0", "has two labels"),
        ("account_id,fraud\n{},bad\nx,good", 'Write the labels as "0", "1"'),
        ("account_id,fraud\n{},", "holds no label"),
        ("account_id,first,second\n{},1,0", "with --label"),
    ],
)
def test_labels_that_cannot_be_joined_are_refused(replayed, tmp_path, rows, message):
    folder, log, _, answers = replayed
    (labels := tmp_path / "labels.csv").write_text(rows.format(answers["account_id"].iloc[0]))
    with pytest.raises(FewhopError, match=message):
        evaluate(folder, labels, log)


def test_threshold_is_a_release_of_the_same_networks_that_a_rollback_undoes(folder, run, tmp_path):
    def flagged(frame):
        with Predictor.open(folder) as predictor:
            return np.array(
                [p.label == "fraud" for p in predictor.predict(frame["id"]).predictions]
            )

    with pytest.raises(FewhopError, match="--positive-class: fraud, genuine, reseller"):
        threshold(folder, 0.5)
    valid, test = labels_of(folder, Split.VALID), labels_of(folder)
    before, made = flagged(test), run(threshold, folder, 0.3, positive_class="Fraud")
    first, second = (ModelFolder.at(folder).release(number) for number in (1, 2))
    assert first.read("genn.onnx") == second.read("genn.onnx")
    assert json.loads(second.read("settings.json"))["precision"] == 0.3
    hits, given = (valid["outcome"] == "fraud")[flagged(valid)].agg(["sum", "size"])
    assert binomtest(hits, given, alternative="greater").proportion_ci(0.95, "wilson").low >= 0.3
    assert flagged(test).sum() > before.sum()
    precision = metrics.precision_score(test["outcome"] == "fraud", flagged(test))
    assert made["report"]["models"]["genn"]["classes"]["fraud"]["precision"] == precision
    share = np.concatenate([flagged(valid), flagged(test)]).mean()
    assert second.baseline().models["genn"].flagged == share

    doubtful = run(threshold, folder, 1, saved(test, tmp_path / "l.csv"), promote=False)
    assert any("No threshold gives genn" in each for each in doubtful["warnings"])
    assert ModelFolder.at(folder).release(3).read("report.html").count(b"<section") == 1
    rollback(folder)
    assert (flagged(test) == before).all()


def test_threshold_is_fitted_on_logged_decisions_and_reaches_a_store(
    replayed, run, tmp_path, redis
):
    source, log, labels, answers = replayed
    folder = shutil.copytree(source, tmp_path / "model")
    fill(folder, redis.url)
    made = run(threshold, folder, 0.2, labels, log, store=redis.url)
    with closing(Catalog.open(ModelFolder.at(folder), redis.url)) as catalog:
        manifest = catalog.current_release().manifest
    assert manifest.release == made["release"] == 3

    def caught(level):
        hits, given = answers["fraud"][answers["score"] >= level].agg(["sum", "size"])
        least = binomtest(hits, given, alternative="greater").proportion_ci(0.95, "wilson").low
        return hits if least >= 0.2 else -1

    level = manifest.models[manifest.default_model].threshold
    assert 0 < caught(level) == max(map(caught, answers["score"]))


def fraud_scores(reply):
    return [each["scores"]["fraud"] for each in reply["predictions"]]


@pytest.fixture(scope="module")
def handed_over(trained, tmp_path_factory):
    """A log in which the teacher answered about half, while the graph changed and was compacted.
    Each answer comes with the score that genn gave at that moment, as `own`."""
    place = tmp_path_factory.mktemp("handed_over")
    folder, frame, found = shutil.copytree(trained, place / "model"), labels_of(trained), []
    with App(folder, decision_log=place / "log") as app:
        for number, ids in enumerate(np.array_split(frame["id"].to_numpy(), 4)):
            own = app.post("/v1/console/models/genn/predict", {"nodes": [*ids]})
            below = np.median([each["confidence"] for each in own["predictions"]])
            body = {"nodes": ["nobody", *ids], "fallback": {"model": "teacher", "below": below}}
            reply = app.post("/v1/predict", body | {"skip_unknown": True})
            given = pd.DataFrame(reply["predictions"])
            found.append(
                given.assign(own=fraud_scores(own), score=fraud_scores(reply), part=number)
            )
            app.change(upsert_nodes=[{"id": each, "features": None} for each in ids])
            if number == 0:
                assert compact(app.dispatcher.replica)
                app.dispatcher.replica.rebase()
    answers = pd.concat(found, ignore_index=True).assign(fraud=frame["outcome"] == "fraud")
    return folder, place / "log", saved(frame, place / "labels.csv"), answers


def refitted_on(folder, log, labels, precision=0.3):
    with closing(Catalog.open(ModelFolder.at(folder), None)) as catalog:
        return refitted(catalog, precision, "fraud", Sources(LabelFile(labels), log))


def test_threshold_is_fitted_on_the_cases_that_a_fallback_answered_too(handed_over, run):
    folder, log, labels, answers = handed_over
    assert set(answers["model"]) == {"genn", "teacher"}
    (judged,) = run(evaluate, folder, labels, log)["by_release"]
    assert (judged["model"], judged["achieved"]["nodes"]) == ("genn", len(answers))

    found = refitted_on(folder, log, labels)
    fit = found.fits["genn"]
    assert fit.fitted.scores[:, fit.decision.positive] == pytest.approx(answers["own"], abs=1e-5)
    assert found.fits["teacher"].source == "validation nodes"
    levels = {name: each.decision.threshold for name, each in found.fits.items()}
    flagged = {
        "genn": answers["own"] >= levels["genn"],
        "genn with teacher": answers["score"] >= answers["model"].map(levels),
    }
    shown = {row[0]: row[3] for row in found.rows()}
    for name, mask in flagged.items():
        assert shown[name] == f"{metrics.precision_score(answers['fraud'], mask):.1%}"


def test_fallbacks_threshold_rises_until_both_models_together_are_precise(handed_over, tmp_path):
    """With these labels genn's surest flags are right, and those of the teacher never are."""
    folder, log, _, answers = handed_over
    fraud = (answers["model"] == "genn") & (answers["label"] == "fraud")
    frame = answers[["id"]].assign(outcome=np.where(fraud, "fraud", "genuine"))
    found = refitted_on(folder, log, saved(frame, tmp_path / "l.csv"), precision=0.5)
    with closing(Catalog.open(ModelFolder.at(folder), None)) as catalog:
        alone = refitted(catalog, 0.5, "fraud", None).fits["teacher"].decision.threshold

    def least_precision(teachers):
        levels = {"genn": found.fits["genn"].decision.threshold, "teacher": teachers}
        hits, given = fraud[answers["score"] >= answers["model"].map(levels)].agg(["sum", "size"])
        return binomtest(hits, given, alternative="greater").proportion_ci(0.95, "wilson").low

    assert least_precision(alone) < 0.5 <= least_precision(found.fits["teacher"].decision.threshold)


def test_threshold_never_rests_on_the_sure_cases_alone_once_a_graph_is_gone(handed_over, tmp_path):
    folder, log, labels, answers = handed_over
    log = shutil.copytree(log, tmp_path / "log")
    graphs = log.glob("evidence/graph-*")
    first, second = sorted(graphs, key=lambda each: len(list(each.iterdir())))
    shutil.rmtree(first)
    found, left = refitted_on(folder, log, labels), answers["own"][answers["part"] > 0]
    fit = found.fits["genn"]
    assert fit.fitted.scores[:, fit.decision.positive] == pytest.approx(left, abs=1e-5)
    assert any(f"Left out {len(answers) - len(left)} of" in each for each in found.warnings)
    shutil.rmtree(second)
    with pytest.raises(FewhopError, match="Leave --decisions out"):
        refitted_on(folder, log, labels)


def test_threshold_is_fitted_on_true_scores_whatever_the_top_k_of_the_replies(folder, tmp_path):
    frame = labels_of(folder)
    with App(folder, decision_log=tmp_path / "log") as app:
        wanted = fraud_scores(
            app.post("/v1/console/models/genn/predict", {"nodes": [*frame["id"]]})
        )
        app.post("/v1/predict", {"nodes": [*frame["id"]], "top_k": 1})
    fit = refitted_on(folder, tmp_path / "log", saved(frame, tmp_path / "l.csv")).fits["genn"]
    assert fit.fitted.scores[:, fit.decision.positive] == pytest.approx(wanted, abs=1e-5)


def test_warning_says_when_the_test_nodes_miss_the_precision(folder, run, tmp_path):
    """These labels make every node a fraud, so they vouch for flagging all."""
    labels = saved(labels_of(folder).assign(outcome="fraud"), tmp_path / "l.csv")
    made = run(threshold, folder, 0.9, labels, positive_class="fraud")
    assert any("On the test nodes, genn misses the precision of 90" in w for w in made["warnings"])
