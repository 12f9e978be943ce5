"""A refit on linked tables, with times and without."""

import numpy as np
import pytest

from fewhop.core import FewhopError, Predictor
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.release import LEARNT
from fewhop.core.schema.labels import NO_LABEL
from fewhop.core.schema.task import Split
from fewhop.training import Dataset, train
from fewhop.training.data.sources.public.payments import generate_payments
from fewhop.training.data.splits import make_splits
from support import shops
from support.commands import run
from support.linked import QUICK

FILMS = """
tables.films = { file = "films.csv", id = "film", allow = ["minutes"] }
tasks.genre = { table = "films", label = "genre", split = "part" }
"""


@pytest.fixture(scope="module")
def payments():
    return Dataset.from_graph(generate_payments(1500))


def test_training_is_given_no_label_but_those_that_train_or_validate(payments):
    split = payments.snapshot.examples().split
    data, _ = make_splits(payments.snapshot, "inductive", 0)
    assert {Split.UNUSED, Split.TEST} <= set(split)
    assert np.array_equal(data.codes != NO_LABEL, np.isin(split, (Split.TRAIN, Split.VALID)))


def test_refit_with_times_learns_the_latest_labels_and_reports_the_first_fit(
    payments, linked, tmp_path
):
    report = train(payments, tmp_path / "model", students="features", refit=True, config=QUICK)
    first, again = (ModelFolder.at(path).current() for path in (linked, tmp_path / "model"))
    assert (report.served, report.protocol) == ("refitted", "temporal")
    assert report.models["features"].test == first.report().models["features"].test
    assert again.read("features.safetensors") != first.read("features.safetensors")
    examples = payments.snapshot.examples()
    assert np.array_equal(
        np.isin(examples.hashes, again.hashes(LEARNT)), examples.split != Split.UNUSED
    )
    with pytest.raises(FewhopError, match=r"refitted on all labels.*--labels"):
        run("threshold", tmp_path / "model", "--precision", 0.5)


def test_refit_without_times_serves_what_only_the_test_labels_show(tmp_path):
    """The longer films are the dramas, but for the longest, all of which are in the test."""
    films = [
        {
            "film": f"f{number}",
            "minutes": 60 + number,
            "genre": "drama" if 100 <= number < 200 else "comedy",
            "part": "test" if number >= 200 else "valid" if number % 4 == 0 else "train",
        }
        for number in range(300)
    ]
    dataset = Dataset.from_graph(shops.write(tmp_path, {"films": films}, FILMS))
    config = QUICK | {"history": {"hidden": 32, "epochs": 300, "teacher_share": 0, "sparsity": 0}}
    options = {"students": "history", "metric": "accuracy", "refit": True, "config": config}
    report = train(dataset, tmp_path / "model", **options)
    assert report.models["history"].test < 0.1
    with Predictor.open(tmp_path / "model") as predictor:
        answers = predictor.predict(["f20", "f150", "f280"]).predictions
    assert [each.label for each in answers] == ["comedy", "drama", "comedy"]
