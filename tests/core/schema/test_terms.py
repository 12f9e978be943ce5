import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot, write_snapshot
from fewhop.core.schema.change import Change
from fewhop.core.schema.terms import write_text
from support.graphs import changed
from support.texts import posts_dataset

KEY_SLOTS = 3
MAX_CHARACTERS = 100_000


@pytest.fixture(scope="module")
def view():
    return view_of(posts_dataset(20).snapshot)


def terms(text, slots=256):
    """The count of each."""
    write_text(text, run := np.empty(slots, np.float32))
    return {int(slot) >> 2: int(slot) % 4 + 1 for slot in run[KEY_SLOTS:] if slot}


def test_stored_terms_never_change():
    write_text("Hello hello 世界 €", run := np.empty(12, np.float32))
    assert run.tolist() == [
        7464063,
        11606547,
        12891,
        251105,
        14226968,
        3964152,
        10282161,
        16721268,
        13788260,
        11663609,
        12985169,
        1562289,
    ]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Straße, CAFÉ!", unicodedata.normalize("NFD", "strasse\tcafé")),
        ("ｆｒｅｅ 𝐦𝐨𝐧𝐞𝐲", "fr\u200bee mon\u00adey"),
        ("buy❤\ufe0fnow", "buy ❤ now"),
    ],
)
def test_spelling_of_the_same_words_gives_the_same_terms(one, other):
    assert terms(one) == terms(other) != {}


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("今天的足球比赛很精彩", "足球"),
        ("ฉันดูฟุตบอลมาก", "ฟุตบอล"),
        ("축구를 좋아해요", "축구"),
        ("मुझे क्रिकेट पसंद है", "क्रिकेट"),
        ("أحب كرة القدم", "القدم"),
    ],
)
def test_word_is_found_in_any_script(text, part):
    assert {} != terms(part).keys() < terms(text).keys()
    assert terms(part).keys().isdisjoint(terms(text.replace(part, " ")))


def test_name_shares_terms_with_one_that_holds_it():
    assert len(terms("xcasino777").keys() & terms("bestcasino").keys()) == len("casino") - 2


def test_long_text_keeps_its_words_before_their_parts_and_counts_them():
    words = [f"{at}word" for at in range(13)]
    assert list(terms(" ".join(words * 2 + words[:1] * 5), 16).values()) == [4] + [2] * 12


_TEXTS = st.just("") | st.text().map("«{}»".format)


@given(st.lists(st.tuples(st.sampled_from(["p1", "p2", "new"]), st.none() | _TEXTS), max_size=5))
def test_text_comes_back_as_written_from_every_layer(view, tmp_path_factory, writes):
    expected = {"p1": view.features(view.row("p1"))["body"]}
    for node, text in writes:
        change = Change(upsert_nodes=[{"id": node, "features": {"body": text}}])
        expected[node], patch = text or None, view.apply(change)
        assert patch.features(patch.row(node))["body"] == expected[node]
        view = patch.committed()
    write_snapshot(view.compacted(), "graph", path := tmp_path_factory.mktemp("text") / "snapshot")
    for each in (view, view_of(read_snapshot(path))):
        assert {node: each.features(each.row(node))["body"] for node in expected} == expected


def test_compaction_forgets_the_texts_that_no_node_has(view):
    gone = [view.features(view.row(node))["body"] for node in ("p1", "p2")]
    view = changed(view, upsert_nodes=[{"id": "p1", "features": [1, "new"]}], remove_nodes=["p2"])
    kept = view.compacted().texts.text_bytes.tobytes().decode()
    assert [text in kept for text in (*gone, "new")] == [False, False, True]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"body": "a" * (MAX_CHARACTERS + 1)}, "100,001 characters, and the limit is 100,000"),
        ({"body": ["a"]}, "must be text or an integer, not a list"),
        ({"body": "\ud800"}, "half of a surrogate pair"),
        ({"body[4]": 7}, 'Send the text as "body"'),
    ],
)
def test_bad_text_is_refused(view, features, message):
    with pytest.raises(FewhopError, match=message):
        changed(view, upsert_nodes=[{"id": "p1", "features": features}])
