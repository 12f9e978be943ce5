"""What every store promises."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fewhop.core.releases.opening import open_store
from fewhop.core.stores import redis, sqlite
from fewhop.core.stores.base import Archive, Entry, Head, Position, Receipt, StoredSnapshot
from support.processes import eventually

pytestmark = pytest.mark.parametrize("store_url", ["sqlite", "redis", "cluster"], indirect=True)
START = Position(0, "epoch")
FIRST = Head("graph", "epoch", START, StoredSnapshot("first", 1, START))


@pytest.fixture
def empty(store_url):
    with closing(open_store(store_url, None)) as store:
        yield store


@pytest.fixture
def store(empty):
    assert empty.begin(staged(empty, b"zero"), FIRST, replace=False)
    return empty


def staged(store, *chunks, owner="owner"):
    owner += chunks[0].decode()
    assert store.claim(owner, force=True)
    assert all(store.upload(owner, index, chunk) for index, chunk in enumerate(chunks))
    return owner


def append(store, body, after=None, receipt=None):
    after = after or store.head().position
    entry = Entry(after.after(body), body)
    return store.append(after, entry, receipt) and entry


def test_empty_store_has_nothing(empty):
    assert (empty.head(), empty.changes(0), empty.receipt("key")) == (None, [], None)


def test_changes_come_back_in_order_from_any_version(store):
    entries = [append(store, bytes([number])) for number in range(100)]
    assert store.head().position == entries[-1].position
    assert store.changes(0)[:20] == entries[:20]
    assert store.changes(90) == entries[90:]
    assert store.changes(100, wait=0.01) == []


def test_waiting_reader_gets_the_next_change(store):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(store.changes, 0, 2)
        entry = append(store, b"news")
        assert waiting.result() == [entry]


def test_one_of_many_writers_at_one_position_wins(store):
    def attempt(number):
        return append(store, bytes([number]), START, (str(number), Receipt(1, "digest")))

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(attempt, range(8)))
    assert [entry for entry in results if entry] == store.changes(0)
    assert len(store.changes(0)) == 1
    assert [bool(store.receipt(str(number))) for number in range(8)] == list(map(bool, results))


def test_same_version_of_another_history_is_refused(store):
    append(store, b"ours")
    assert not append(store, b"next", START.after(b"theirs"))


def test_fold_replaces_only_the_changes_that_it_covers(store):
    first, second = append(store, b"1"), append(store, b"2")
    snapshot = StoredSnapshot("second", 2, first.position)
    assert store.fold(staged(store, b"a", b"b"), snapshot)
    assert store.head() == Head("graph", "epoch", second.position, snapshot)
    assert store.changes(0) == [second]
    assert [store.chunk("second", 1), store.chunk("first", 0)] == [b"b", None]


def test_fold_of_another_history_or_of_half_an_upload_changes_nothing(store):
    entry = append(store, b"1")
    before = store.head()
    assert not store.fold(staged(store, b"a"), StoredSnapshot("x", 1, START.after(b"other")))
    assert not store.fold(staged(store, b"b"), StoredSnapshot("x", 2, entry.position))
    assert (store.head(), store.chunk("first", 0)) == (before, b"zero")


def test_older_fold_does_not_undo_a_newer_one(store):
    first, second = append(store, b"1"), append(store, b"2")
    assert store.fold(staged(store, b"new"), StoredSnapshot("new", 1, second.position))
    assert not store.fold(staged(store, b"old"), StoredSnapshot("old", 1, first.position))


def test_claim_has_one_holder(store):
    entry, owner = append(store, b"1"), staged(store, b"a")
    assert not store.claim("rival", force=False)
    assert store.claim("rival", force=True)
    assert not store.upload(owner, 1, b"b")
    assert not store.fold(owner, StoredSnapshot("x", 1, entry.position))
    store.abandon(owner)
    assert not store.claim("third", force=False)
    store.abandon("rival")
    assert store.claim("third", force=False)


def test_begin_overwrites_only_on_request(store):
    append(store, b"1")
    start = Position(7, "later")
    head = Head("graph", "later", start, StoredSnapshot("backup", 1, start))
    assert not store.begin(staged(store, b"a"), head, replace=False)
    assert store.begin(staged(store, b"b"), head, replace=True)
    assert (store.head(), store.changes(0)) == (head, [])
    assert append(store, b"8").position.version == 8


def test_turn_holds_off_other_writers_until_the_append(store):
    with ThreadPoolExecutor() as pool:
        with store.turn():
            rival = pool.submit(append, store, b"rival", START)
            ours = append(store, b"ours", START)
        assert (store.changes(0), rival.result()) == ([ours], False)


def test_index_changes_with_its_archives_or_not_at_all(store):
    old, new = Archive("old", 1), Archive("new", 2)
    assert (store.index(), store.part("old", 0)) == (None, None)
    store.put_part("old", 0, b"o")
    assert store.swap_index(None, b"1", added=[old])
    store.put_part("new", 0, b"n")
    assert not store.swap_index(b"1", b"2", added=[new], dropped=[old])
    store.put_part("new", 1, b"w")
    assert not store.swap_index(None, b"2", added=[new], dropped=[old])
    assert (store.index(), store.part("old", 0)) == (b"1", b"o")
    assert store.swap_index(b"1", b"2", added=[new], dropped=[old])
    assert (store.index(), store.part("old", 0), store.part("new", 1)) == (b"2", None, b"w")


def test_only_an_upload_that_no_index_names_expires(empty, monkeypatch):
    for module in (redis, sqlite):
        monkeypatch.setattr(module, "STAGED_SECONDS", 1)
    empty.put_part("kept", 0, b"k")
    assert empty.swap_index(None, b"1", added=[Archive("kept", 1)])
    empty.put_part("abandoned", 0, b"a")
    eventually(lambda: empty.put_part("later", 0, b"l") or not empty.part("abandoned", 0), 60, 0.1)
    assert empty.part("kept", 0) == b"k"
