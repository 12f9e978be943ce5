"""The categories and the members of sets that named features speak of."""

import json
import shutil
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fewhop.core import Predictor
from fewhop.core.decisions.folder import LogFolder
from fewhop.core.encoders.temporal.features.names import with_values
from fewhop.core.graph.erasure import Erasure, keys_of
from fewhop.core.inference.messages import PredictRequest, parsed
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.vocabulary import alias
from fewhop.training.features.added import without_aliases
from support.apps import App
from support.commands import run
from support.fixtures import once
from support.linked import QUICK
from support.models import first_view
from support.private import erase, traces
from support.processes import eventually

ONE, SIX = "a1000", [f"a{number}" for number in range(1001, 1007)]
HIS, THEIRS = ("his-way", "his-tag"), ("thëir <way>", "their-tag")
ADDED = [
    name
    for way, tag in (HIS, THEIRS)
    for name in (f'logins: mean(way = "{way}", 90d)', f"logins: mean(tags[{tag}])")
]
ASKED = {"nodes": [f"a{number}" for number in range(1010, 1040)], "at": "2026-01-01"}


@pytest.fixture(scope="module")
def with_words(tmp_path_factory, pytestconfig):
    """One account has many logins with words of its own, and six others share theirs."""

    def make(path):
        from fewhop.training import Dataset, train
        from fewhop.training.data.sources.public.payments import generate_payments

        graph = generate_payments(500)
        logins, random = graph["tables"]["logins"]["file"], np.random.default_rng(0)
        logins["way"] = random.choice(["web", "app"], len(logins))
        logins["tags"] = random.choice(['["usual"]', "[]", ""], len(logins))
        owners = [(each, *THEIRS) for each in SIX * 5] + [(ONE, *HIS)] * 30
        more = pd.DataFrame(owners, columns=["account_id", "way", "tags"])
        more["tags"] = [json.dumps([each]) for each in more.tags]
        more["at"] = logins["at"].min() + pd.to_timedelta(np.arange(len(more)), "h")
        graph["tables"]["logins"]["file"] = pd.concat([more, logins], ignore_index=True)
        features = QUICK["features"] | {"add": ADDED, "most": 3}
        config = QUICK | {"students": ["features"], "features": features}
        train(Dataset.from_graph(graph), path, config=config)

    return once(tmp_path_factory, pytestconfig, "with_words", make)


def hidden(name, *values):
    for value in values:
        name = name.replace(value, alias(value))
    return name


def test_new_release_has_aliases_for_rare_values_and_reads_them_all_the_same(with_words):
    assert traces(HIS, with_words / "releases") == set()
    release, names = ModelFolder.at(with_words).current(), [hidden(n, *HIS) for n in ADDED]
    stored = json.loads(release.read("settings.json"))["features"]["add"]
    assert stored == names
    assert without_aliases(stored, first_view(with_words).snapshot) == ADDED

    shares = release.report().features
    assert list(shares.values()) == sorted(shares.values(), reverse=True)
    assert sum(shares.values()) == pytest.approx(1, abs=0.01)
    assert all(escape(name) in release.read("report.html").decode() for name in names)
    logins = first_view(with_words).snapshot.table("logins")
    with Predictor.open(with_words) as predictor:
        values = predictor.features([ONE, SIX[0]], at=int(logins.times.min()) / 1e6 + 4 * 86_400)
    assert set(values) == set(shares)
    assert [(values[name] > 0).tolist() for name in names] == [[1, 0]] * 2 + [[0, 1]] * 2


def test_erasure_hides_the_values_that_are_gone_and_changes_no_answer(with_words, tmp_path, cache):
    folder, log = Path(shutil.copytree(with_words, tmp_path / "model")), tmp_path / "log"
    old, view = Scorer(ModelFolder.at(folder).current()), first_view(folder)
    without = Erasure(erased=keys_of(view, SIX, None)).applied(view)
    request = parsed(PredictRequest, ASKED)
    expected = {name: old.predict(without, request, name).predictions for name in old.models}

    with App(folder, decision_log=log) as server:
        login = {"account_id": "a1010", "at": "2025-12-31", "way": THEIRS[0]}
        login["tags"] = [THEIRS[1]]
        server.change(upsert_rows={"logins": [login]})
        reply = server.predict("a1010", model="features", at=ASKED["at"], explain=True)
        server.change(remove_rows={"logins": [login]}, correct=True)
        eventually(lambda: traces(["their-tag"], log / "evidence"))
    assert set(ADDED[2:4]) <= {each["name"] for each in reasons(reply)}
    erase(folder, None, *SIX, decisions=log)

    assert traces(THEIRS, folder / "releases", *log.glob("evidence/release-*")) == set()
    (line,) = map(json.loads, LogFolder.open(log).files()[0].read_text().splitlines())
    shown = json.loads(run("decisions", "show", log, line["request_id"], "--json"))["reply"]
    assert reasons(shown) == [e | {"name": hidden(e["name"], *THEIRS)} for e in reasons(reply)]
    assert hidden(ADDED[3], *THEIRS) in run("decisions", "show", log, line["request_id"])
    with Predictor.open(folder) as predictor:
        left = pd.DataFrame(predictor.features(**ASKED))
        assert left[hidden(ADDED[3], *THEIRS)].max() == 0
        for name, predictions in expected.items():
            assert predictor.predict(**ASKED, model=name).predictions == predictions
    stored = json.loads(ModelFolder.at(folder).current().read("settings.json"))["features"]["add"]
    assert without_aliases(stored, without.compacted()) == ADDED[:2]


def reasons(reply):
    return reply["predictions"][0]["explanation"]["features"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            'logins: sum(way = "a \\"b\\" tags[c]", 1d)',
            'logins: sum(way = "A \\"B\\" TAGS[C]", 1d)',
        ),
        ('max of latest 16 logins: tags[a] = "b"]', 'max of latest 16 logins: tags[A] = "B"]'),
        ("logins: mean(tags[a], last 3)", "logins: mean(tags[A], last 3)"),
        ("logins: mean(hashtags[a] <= 3)", "logins: mean(hashtags[a] <= 3)"),
    ],
)
def test_value_is_found_in_a_name_whatever_it_holds(name, expected):
    assert with_values(name, str.upper, ["tags"]) == expected
