"""However rows arrive at a store, models read what they would from the tables' files."""

import random
from itertools import pairwise

import pytest

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.core.graph.snapshot_file import read_snapshot
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.schema.times import DAY, parse_time
from support.payments import as_read, fill_with, frames, timeline_of
from support.replicas import compact, replica_of, write

IDS = [f"a{number}" for number in range(1000, 2500, 7)]
LOGIN = {"account_id": "ghost", "device_id": "d-ghost", "at": "2025-12-30"}


def bits(scorer, view, times):
    key = view.schema.entity_table().key
    nodes = [key(each) for each in IDS for _ in times]
    seeds = view.seeds(nodes, [parse_time(at) for _ in IDS for at in times])
    return [
        {name: array.tobytes() for name, array in run.items()}
        for model in scorer.models.values()
        for run in model.encoder.encode(view, seeds, model.scaling)
    ]


@pytest.mark.parametrize(
    ("store_url", "keep"),
    [("sqlite", None), ("redis", None), ("sqlite", 40 * DAY)],
    indirect=["store_url"],
)
def test_shuffled_rows_compactions_and_restarts_give_the_bits_of_the_files(
    linked, store_url, tmp_path, keep
):
    rng, scorer = random.Random(store_url[:5]), Scorer(ModelFolder(linked).current())
    rows = [(name, row) for name, frame in frames().items() for row in frame.to_dict("records")]
    rng.shuffle(rows)
    fill_with(as_read(linked, keep, empty=True), linked, store_url, tmp_path)
    replicas = [replica_of(linked, store_url) for _ in range(2)]
    # Rows that are put right or removed later must leave no trace.
    wrong = frames()["accounts"][:200].assign(country="??", signup_at="2024-01-01")
    device = frames()["logins"]["device_id"].iloc[-1]
    write(replicas[0], upsert_rows={"accounts": wrong, "logins": [LOGIN | {"device_id": device}]})

    cuts = [0, *sorted(rng.sample(range(len(rows)), 23)), len(rows)]
    for step, (start, end) in enumerate(pairwise(cuts)):
        change, which = {}, rng.randrange(2)
        for name, row in rows[start:end]:
            change.setdefault(name, []).append(row)
        parts = {"upsert_rows": change, "extend": True, "correct": True}
        assert write(replicas[which], str(step), **parts) == step + 2
        if step % 4 == 1:
            assert compact(replicas[which])
            replicas[rng.randrange(2)].rebase()
        if step % 5 == 2:
            replicas[which].store.close()
            replicas[which] = replica_of(linked, store_url)
            assert write(replicas[which], str(step), **parts) == step + 2
    write(replicas[0], remove_rows={"accounts": ["ghost"]}, correct=True)

    afresh = as_read(linked, keep)
    times = ["2026-01-01", "2026-01-20"] if keep else ["2025-03-01", "2025-08-15", "2026-01-01"]
    expected = bits(scorer, afresh, times)
    assert expected != bits(scorer, as_read(linked, None if keep else DAY), times)
    for replica in (*replicas, replica_of(linked, store_url)):
        replica.sync()
        assert bits(scorer, replica.view, times) == expected
        assert replica.view.size < afresh.size if keep else replica.view.size == afresh.size
        replica.store.close()


def test_rows_that_a_flushed_store_has_lost_are_rescued(linked, redis, cache):
    replica = replica_of(linked, redis.url)
    write(replica, upsert_rows={"logins": [LOGIN]})
    redis.client.flushall()
    with pytest.raises(FewhopError, match="is empty"):
        replica.sync()
    (path,) = (cache / "rescued").glob("*.snapshot")
    rescued = view_of(read_snapshot(path))
    assert (rescued.version, rescued.size) == (1, replica.view.size)
    assert [row["device_id"] for row in timeline_of(rescued, "ghost", "2026-01-01")[0]] == [
        "d-ghost"
    ]
