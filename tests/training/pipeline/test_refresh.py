import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

from fewhop.cli.main import app
from fewhop.core import Predictor
from fewhop.core.releases.bundle import write_renumbered
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import LEARNT
from fewhop.core.schema.task import Split
from fewhop.training.data.holdout import with_holdout
from fewhop.training.data.splits import make_splits
from fewhop.training.evaluation.paired import Verdicts
from fewhop.training.evaluation.promotion import check_promotion
from support.graphs import changed, small_dataset
from support.models import first_view
from support.replicas import replica_of, write

NEW = [f"new-{number}" for number in range(600)]


@pytest.fixture(scope="module")
def spec():
    return make_splits(small_dataset().snapshot, "inductive", 0, "accuracy")[0].kind


def refresh(folder, *options):
    done = CliRunner().invoke(
        app, ["refresh", str(folder), "--json", *options], catch_exceptions=False
    )
    return done.exit_code, json.loads(done.stdout)


def current(folder, store=None):
    with Predictor.open(folder, store=store) as predictor:
        return predictor.predict([]).release


def add_community(folder, store):
    """Nodes of a class, and with a column, that the first release never saw."""
    replica = replica_of(folder, store)
    write(
        replica,
        upsert_nodes=[{"id": n, "features": {"tier": "gold"}, "label": "partner"} for n in NEW],
        add_edges=[(node, NEW[at - step]) for at, node in enumerate(NEW) for step in (1, 7)],
        extend=True,
    )
    replica.store.close()


def test_refresh_learns_a_new_class_and_a_rollback_holds(folder, redis, tmp_path):
    add_community(folder, redis.url)
    status, result = refresh(folder, "--store", redis.url)
    assert (status, result["outcome"], current(folder, redis.url)) == (0, "promoted", 2)
    assert result["judgement"]["new"] > result["judgement"]["current"] + 0.1
    with Predictor.open(tmp_path / "missing", store=redis.url) as predictor:
        reply = predictor.predict([{"features": {"tier": "gold"}, "neighbors": NEW[:3]}])
    assert (reply.predictions[0].label, reply.warnings) == ("partner", [])

    assert refresh(folder, "--store", redis.url)[1]["outcome"] == "unchanged"
    snapshot = with_holdout(replica_of(folder, redis.url).view.compacted())
    held = snapshot.examples().hashes[snapshot.examples().split == Split.TEST]
    assert len(held) == result["holdout"]
    for number in (1, 2):
        assert not np.isin(held, ModelFolder(folder).release(number).hashes(LEARNT)).any()

    CliRunner().invoke(app, ["rollback", str(folder), "--store", redis.url], catch_exceptions=False)
    shutil.rmtree(folder)  # the store has all that a refresh needs
    status, result = refresh(folder, "--store", redis.url)
    assert (status, result["outcome"], current(folder, redis.url)) == (3, "held", 1)


def test_release_trained_on_shuffled_labels_is_not_promoted(folder):
    view = first_view(folder)
    rows = np.flatnonzero(view.snapshot.examples().split != Split.TEST).tolist()
    shuffled = np.random.default_rng(0).permutation(rows).tolist()
    pairs = zip(map(view.id, rows), map(view.label, shuffled), strict=True)
    write(replica_of(folder, None), upsert_nodes=[{"id": i, "label": label} for i, label in pairs])
    catalog = Catalog.open(ModelFolder(folder), None)
    for _ in range(3):
        catalog.reject(catalog.add(partial(write_renumbered, catalog.fetch(1))))
    status, result = refresh(folder)
    assert (status, result["outcome"], current(folder)) == (3, "worse", 1)
    assert (result["report"]["release"], catalog.numbers()) == (5, [1, 3, 4, 5])


def test_too_few_labels_is_inconclusive_and_trains_nothing(folder):
    ids = list(first_view(folder).ids())[20:]
    write(replica_of(folder, None), upsert_nodes=[{"id": node, "label": None} for node in ids])
    status, result = refresh(folder)
    assert (status, result["outcome"], ModelFolder(folder).numbers()) == (4, "inconclusive", [1])


def test_outcome_that_was_written_into_the_nodes_stops_a_refresh(folder):
    view = first_view(folder)
    states = {node: f"was {view.label(view.row(node))}" for node in view.ids()}
    upserts = [{"id": node, "features": {"state": state}} for node, state in states.items()]
    write(replica_of(folder, None), upsert_nodes=upserts, extend=True)
    status, result = refresh(folder)
    assert (status, result["outcome"], ModelFolder(folder).numbers()) == (3, "leak", [1])
    assert '"state" gives the label away' in result["judgement"]["reason"]
    assert refresh(folder, "--allow", "state", "--epochs", "1")[1]["report"]["release"] == 2


def test_holdout_follows_from_the_id_alone(trained):
    def held(ids):
        view = changed(first_view(trained), upsert_nodes=[{"id": n, "label": "x"} for n in ids])
        snapshot = with_holdout(view.compacted())
        return {n for n in ids if snapshot.examples().split[snapshot.ids.row(n)] == Split.TEST}

    assert held(NEW[::-2]) == held(NEW) & set(NEW[::-2])
    assert len(held(NEW)) / len(NEW) == pytest.approx(0.2, abs=0.05)


def holdout(count, new, old, rare=1 / 3):
    """Two releases that know the class of a share of the nodes, and guess at the rest."""
    random, shares = np.random.default_rng(count), [rare, (1 - rare) / 2, (1 - rare) / 2]
    truth = random.choice(3, count, p=shares)

    def given(skill):
        guesses = random.choice(3, count, p=shares)
        return np.eye(3)[np.where(random.random(count) < skill, truth, guesses)]

    return given(new), given(old), np.eye(3)[truth]


@pytest.mark.parametrize(
    ("dataset", "written", "finding"),
    [
        ((0, 0, 0), (5000, 0.9, 0.8), "no_worse"),
        ((50_000, 0.8, 0.8), (0, 0, 0), "no_worse"),
        ((5000, 0.75, 0.8), (0, 0, 0), "worse"),
        ((100, 0.8, 0.8), (0, 0, 0), "inconclusive"),
        ((100, 1, 1), (0, 0, 0), "inconclusive"),
        ((50_000, 0, 0), (0, 0, 0), "worse"),  # no worse than the other, but the labels are noise
        ((5000, 0.9, 0.8), (2000, 0, 0), "worse"),  # only the written ones are
        ((50_000, 0.9, 0.8), (2000, 0.6, 0.8), "worse"),
        ((5000, 0.9, 0.8), (500, 1, 1, 1), "no_worse"),  # only one class is ever written
    ],
)
def test_gate(spec, dataset, written, finding):
    new, old, truth = map(np.vstack, zip(holdout(*dataset), holdout(*written), strict=True))
    pair, recent = (
        (Verdicts(new, new > 0), Verdicts(old, old > 0)),
        np.arange(len(new)) >= dataset[0],
    )
    assert check_promotion(spec, pair, {}, truth > 0, recent, 0.01).finding == finding


def test_gate_minds_each_student_and_wants_enough_of_a_rare_class(spec):
    new, old, truth = holdout(2000, 0.95, 0.6, rare=0.003)
    pair, none = (Verdicts(new, new > 0), Verdicts(old, old > 0)), np.zeros(2000, bool)
    rare = replace(
        spec, metric="roc_auc", decision=replace(spec.decision, positive_class=spec.classes[0])
    )
    cases = (spec, {"genn": pair}), (spec, {"genn": pair[::-1]}), (rare, {})
    findings = [
        check_promotion(aim, pair, each, truth > 0, none, 0.01).finding for aim, each in cases
    ]
    assert findings == ["no_worse", "worse", "inconclusive"]
