"""An earlier fewhop stored ids as they were sent. An erasure finds each spelling that it kept."""

import json

import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.stores.base import Entry
from support.apps import App
from support.commands import run
from support.private import erase, lift, traces
from support.replicas import compact, replica_of, write

SPELLINGS = {
    "zorro": ["\tzorro\u200b", " zorro", "zorro "],
    "70707": [" 70707.0 ", "70707", "70707.0"],
}


def store_as_sent(folder, ids):
    replica = replica_of(folder)
    change = {"upsert_nodes": [{"id": each} for each in ids]}
    body = json.dumps({"format": 1, "change": change}).encode()
    position = replica.now.position
    assert replica.store.append(position, Entry(position.after(body), body), None)
    replica.sync()
    assert all(replica.view.node(each) is not None for each in ids)
    return replica


@pytest.mark.parametrize("usual", SPELLINGS)
def test_every_stored_spelling_is_erased_and_kept_out_until_one_lift(
    folder, tmp_path, cache, usual
):
    stored, log = SPELLINGS[usual], tmp_path / "log"
    replica = store_as_sent(folder, [*stored, "bystander "])
    compact(replica)
    replica.rescue.keep(replica.now)
    run("graph", "backup", folder, tmp_path / "backup")
    with App(folder, decision_log=log) as server:
        server.predict(*stored, "acct-0001")

    outcome = erase(folder, None, usual)
    assert (outcome.erased, outcome.unknown, outcome.decisions) == (stored, [], 3)
    assert traces([usual], cache, log, folder / "releases") == set()
    assert usual.encode() not in (folder / "store.sqlite").read_bytes()

    run("graph", "restore", folder, tmp_path / "backup", "--replace")
    replica = replica_of(folder)
    assert replica.view.node("bystander ") is not None
    for each in (usual, *stored):
        assert replica.view.node(each) is None
        with pytest.raises(FewhopError, match="was erased"):
            write(replica, upsert_nodes=[{"id": each}])

    assert lift(folder, None, usual) == [usual]
    write(replica, upsert_nodes=[{"id": stored[0]}])
    assert replica.view.erased == frozenset()


def test_spelling_that_only_a_rescued_graph_still_has_is_erased(folder, cache):
    replica = store_as_sent(folder, ["zorro "])
    replica.rescue.keep(replica.now)
    write(replica, remove_nodes=["zorro "])
    erase(folder, None, "zorro")
    (rescued,) = (cache / "rescued").glob("*.snapshot")
    assert "zorro " not in read_snapshot(rescued).table("nodes").ids()


def test_only_ids_that_the_graph_had_are_counted(folder):
    replica_of(folder)
    assert run("erase", folder, "never-there").startswith("0 ids erased")
    assert run("erase", folder, "never-there", "acct-0001", "typo").startswith("1 id erased")
