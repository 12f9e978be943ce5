"""A change that comes twice with no idempotency key."""

import shutil
import time

import pytest

from fewhop.core.errors import FewhopError
from support.payments import timeline_of
from support.replicas import compact, replica_of, write

AT = "2026-01-01T00:00:00Z"
LOGIN = {"account_id": "newcomer", "device_id": "d1", "at": AT}


@pytest.fixture
def model(linked, tmp_path):
    return shutil.copytree(linked, tmp_path / "model")


def logins(replica):
    replica.sync()
    return len(timeline_of(replica.view, "newcomer", AT)[0])


def test_retry_of_a_logs_rows_is_refused_by_every_replica_and_a_key_adds_them(model, store_url):
    first, lagging = replica_of(model, store_url), replica_of(model, store_url)
    assert write(first, upsert_rows={"logins": [LOGIN]}) == 1
    assert write(first, upsert_rows={"logins": [LOGIN | {"device_id": "d2"}]}) == 2
    assert compact(first)
    for replica in (first, lagging, replica_of(model, store_url)):
        with pytest.raises(FewhopError, match=r"graph version 1,.*new Idempotency-Key") as refusal:
            write(replica, upsert_rows={"logins": [dict(reversed(LOGIN.items()))]})
        assert (refusal.value.code, refusal.value.graph_version) == ("repeated_change", 1)
    assert logins(first) == 2
    assert write(first, key="on purpose", upsert_rows={"logins": [LOGIN]}) == 3
    assert logins(lagging) == 3


def test_change_that_doubles_nothing_may_be_repeated(model):
    label = {"account_id": "a1500", "decided_at": AT, "reported_at": AT, "fraud": 1}
    rows = {"accounts": [{"account_id": "n", "signup_at": AT}], "fraud": [label], "logins": []}
    replica = replica_of(model)
    assert [write(replica, upsert_rows=rows) for _ in range(2)] == [1, 2]


def test_same_rows_are_new_ones_after_ten_minutes(model, monkeypatch):
    replica, start = replica_of(model), time.time()
    monkeypatch.setattr(time, "time", lambda: start)
    write(replica, upsert_rows={"logins": [LOGIN]})
    monkeypatch.setattr(time, "time", lambda: start + 599)
    with pytest.raises(FewhopError, match="The same change"):
        write(replica, upsert_rows={"logins": [LOGIN]})
    monkeypatch.setattr(time, "time", lambda: start + 601)
    assert write(replica, upsert_rows={"logins": [LOGIN]}) == 2
