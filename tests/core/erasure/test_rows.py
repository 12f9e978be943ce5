import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewhop.core import FewhopError, Predictor
from fewhop.core.graph.census import Census
from fewhop.core.graph.entry import screened
from fewhop.core.graph.erasure import Erasure, keys_of
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.change import Change
from support.apps import App
from support.linked import (
    ACCOUNTS,
    change_of,
    day,
    empty,
    holding,
    inputs,
    last_of_each,
    rows_between,
)
from support.private import erase, lift, traces
from support.processes import eventually
from support.replicas import replica_of, write

AT = "2020-01-01"


def erased(view, *ids, table=None):
    return Erasure(erased=keys_of(view, ids, table)).applied(view)


@settings(max_examples=25)
@given(st.lists(rows_between(0, 3), max_size=25), st.sampled_from(ACCOUNTS))
def test_erasure_leaves_the_tables_that_never_had_the_row(rows, account):
    kept = [
        (table, {name: None if cell == account else cell for name, cell in row.items()})
        for table, row in last_of_each(rows)
        if account not in (row.get("id"), row.get("account"))
    ]
    live, afresh = erased(empty().apply(change_of(rows)), account), holding(kept)
    compacted = view_of(snapshot := live.compacted())
    assert inputs(live, day(5)) == inputs(compacted, day(5)) == inputs(afresh, day(5))
    assert compacted.size == afresh.size
    for table in ("accounts", "devices"):  # a device that only this account used goes too
        assert set(snapshot.table(table).ids()) == set(afresh.compacted().table(table).ids())
    named = "".join(table.model_dump_json() for table in snapshot.schema.writable.values())
    for value in ("web", "app", "fax", "new", "odd"):
        had = any(value == row.get("way") or value in row.get("tags", ()) for _, row in kept)
        assert (f'"{value}"' in named or f"[{value}]" in named) == had


@pytest.mark.parametrize(
    ("table", "row"),
    [
        ("accounts", {"id": 7, "at": AT}),
        ("logins", {" Account": " 7 ", "at": AT}),
        ("payments", {"id": "p", "payer": "a0", "payee": 7.0, "at": AT}),
        ("fraud", {"account": "7", "at": AT, "fraud": None}),
    ],
)
def test_row_that_names_an_erased_id_is_refused_however_it_is_spelt(table, row):
    view = erased(empty(), "7")
    with pytest.raises(FewhopError, match=rf'upsert_rows.{table}\[0\]: the id "7" was erased'):
        screened(view.schema, view.erased, view.cleaned(change_of([(table, row)])))
    other = change_of([("logins", {"account": "a0", "device": "7", "at": AT})])
    assert screened(view.schema, view.erased, other) is other
    removal = Change(remove_rows={"accounts": ["7", "8"], "fraud": ["7"], "devices": ["7"]})
    assert screened(view.schema, view.erased, removal).remove_rows == {
        "accounts": ["8"],
        "fraud": [],
        "devices": ["7"],
    }


def test_many_rows_of_one_account_count_as_one():
    rows = [("logins", {"account": "a0", "way": "fax", "at": AT})] * 9
    rows += [("logins", {"account": each, "way": "web", "at": AT}) for each in ACCOUNTS]
    rows += [("logins", {"way": "app", "at": AT})] * 5
    assert Census.of(holding(rows).snapshot, 5).values == {"web", "app"}


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_account_leaves_no_byte_in_linked_tables(kind, linked, tmp_path, cache, request):
    folder = Path(shutil.copytree(linked, tmp_path / "model"))
    url, places = None, [folder, cache]
    if kind == "redis":
        url = (redis := request.getfixturevalue("readable_redis")).url
        places.append(redis.directory)
    replica = replica_of(folder, url)
    accounts, logins = (replica.view.schema.tables[name] for name in ("accounts", "logins"))
    column = next(each.name for each in accounts.features.columns if each.kind == "category")
    late = {accounts.id: "late-cömer", accounts.time: AT, column: "only-his"}
    login = dict(zip(logins.links, ("late-cömer", "his-device"), strict=True)) | {logins.time: AT}
    secrets, log = ["a1234", "late-cömer", "only-his", "his-device"], tmp_path / "log"
    with App(folder, store=url, decision_log=log) as server:
        server.change(upsert_rows={"accounts": [late], "logins": [login]})
        server.predict("a1234", "late-cömer", "a1235", model="history", explain=True)
        eventually(lambda: traces(["only-his"], log / "evidence"))
        assert {secret for secret, _ in traces(secrets, *places)} == set(secrets)
        outcome = erase(folder, url, "a1234", "late-cömer", decisions=log)
        assert (outcome.erased, outcome.decisions) == (["a1234", "late-cömer"], 2)
        server.predict("a1235", model="history", min_graph_version=2, explain=True)
    assert traces(secrets, log, *places) == set()
    with pytest.raises(FewhopError, match="was erased"):
        write(replica, upsert_rows={"logins": [login]})
    (device,) = replica.view.sample(1, np.random.default_rng(0), "devices")
    assert erase(folder, url, device, table="devices").erased == [device]
    with pytest.raises(FewhopError, match="Choose from: accounts"):
        erase(folder, url, "x", table="logins")
    with Predictor.open(folder, store=url) as predictor:
        assert predictor.predict(["a1234", "a1235"], skip_unknown=True).unknown == ["a1234"]
    lift(folder, url, "late-cömer")
    write(replica, upsert_rows={"logins": [login]})
