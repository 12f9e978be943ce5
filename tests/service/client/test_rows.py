"""Times and frames mean the same to `Predictor` and to both clients."""

import asyncio
import shutil
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import partial
from uuid import UUID

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pytest

from fewhop.client import AsyncClient, Client, FewhopError
from fewhop.core import Predictor

ID, AT, PAYEE = "a1500", "2025-06-20T00:00:00Z", UUID(int=7)
ROWS = [
    {"payer": ID, "payee": str(PAYEE), "amount": 900.5, "at": "2025-06-19T23:00:00Z"},
    {"payer": ID, "payee": None, "amount": None, "at": "2025-06-19T22:00:00Z"},
]
FRAME = pd.DataFrame(ROWS).assign(at=lambda frame: pd.to_datetime(frame["at"]))


def forward(app, asked):
    """To the app's own event loop, in place of a socket."""
    answer = app.http.request(asked.method, asked.url, content=asked.content, headers=asked.headers)
    return httpx.Response(answer.status_code, headers=answer.headers, content=answer.content)


def client_of(app):
    client = Client("http://localhost")
    client._http._transport = httpx.MockTransport(partial(forward, app))
    return client


@pytest.fixture(scope="module")
def callers(linked, linked_app):
    with Predictor.open(linked) as predictor:
        yield predictor, client_of(linked_app)


@pytest.mark.parametrize(
    "at",
    [
        date(2025, 6, 20),
        datetime(2025, 6, 20),
        datetime(2025, 6, 20, 2, tzinfo=timezone(timedelta(hours=2))),
        pd.Timestamp("2025-06-19 20:00", tz="America/New_York"),
        np.datetime64("2025-06-20", "ns"),
        np.int64(1750377600),
        datetime(2025, 6, 20, tzinfo=UTC).timestamp(),
    ],
    ids=repr,
)
def test_time_is_read_as_the_moment_that_it_is(callers, linked_app, at):
    assert [caller.predict([ID], at=at).at for caller in callers] == [AT, AT]
    assert callers[1].row(ID, at=at).at == AT


@pytest.mark.parametrize(
    "rows",
    [
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.set_index(["payee", "at"]),
        FRAME.set_index("payer", drop=False),
        FRAME.assign(at=FRAME["at"].dt.tz_convert("Asia/Tokyo")).astype({"payee": "category"}),
        list(FRAME.itertuples(index=False)),
        [row for _, row in FRAME.iterrows()],
        pl.DataFrame(ROWS).with_columns(pl.col("at").str.to_datetime(time_zone="UTC")),
        [ROWS[0] | {"payee": PAYEE, "amount": Decimal("900.5")}, ROWS[1]],
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_frame_is_read_as_its_rows(callers, rows):
    def answer(caller, payments):
        assume = {
            "upsert_rows": {"payments": payments},
            "remove_rows": {"accounts": np.array(["a1009"])},
        }
        return caller.predict([ID, str(PAYEE)], at=AT, assume=assume, explain=True).predictions

    assert [answer(caller, rows) for caller in callers] == [answer(callers[0], ROWS)] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": pd.NaT}, "at: must be a time"),
        ({"assume": {"at": pd.NaT}}, "at: must be a time"),
        ({"assume": {"upsert_rows": {"payments": ROWS[0]}}}, "payments: must be a list of rows"),
        ({"assume": {"upsert_rows": {"payments": FRAME[["at", "at"]]}}}, "two columns of one name"),
        ({"assume": {"upsert_rows": {"payments": FRAME.assign(at=pd.NaT)}}}, '"at" is missing'),
        ({"assume": {"remove_rows": {"accounts": "a1009"}}}, "remove_rows.accounts: "),
    ],
)
def test_unclear_value_is_refused_by_both(callers, options, message):
    for caller in callers:
        with pytest.raises(FewhopError, match=message):
            caller.predict([ID], **options)


def test_each_kind_of_graph_names_its_own_call(callers, service):
    with pytest.raises(FewhopError, match="Call row"):
        callers[1].node(ID)
    with pytest.raises(FewhopError, match="Call node"):
        Client(service.url).row("acct-0001")


def test_frame_that_the_async_client_stores_reaches_a_predictor(
    callers, linked, start_app, tmp_path
):
    app = start_app(folder := shutil.copytree(linked, tmp_path / "model"))

    async def store():
        async with AsyncClient("http://localhost") as client:
            client._http._transport = httpx.MockTransport(partial(forward, app))
            version = await client.change(upsert_rows={"payments": FRAME})
            return version, await client.row(ID, at=AT, limit=2), await client.graph()

    with Predictor.open(folder) as predictor:
        version, row, graph = asyncio.run(store())
        stored = predictor.predict([ID], at=AT, min_graph_version=version)
    assumed = callers[0].predict([ID], at=AT, assume={"upsert_rows": {"payments": ROWS}})
    assert (stored.predictions, row.timeline[1].rows) == (assumed.predictions, ROWS)
    assert graph.newest.startswith("2025-12-31")


def test_client_changes_a_row_from_a_time_on_or_corrects_its_past(linked, start_app, tmp_path):
    client = client_of(start_app(shutil.copytree(linked, tmp_path / "model"), models=["history"]))
    moved = datetime(2025, 6, 20, 2, tzinfo=timezone(timedelta(hours=2)))
    client.change(upsert_rows={"accounts": [{"account_id": ID, "country": "XX"}]}, at=moved)
    client.change(upsert_rows={"accounts": [{"account_id": ID, "channel": "fax"}]}, correct=True)
    client.change(remove_rows={"accounts": [ID]}, at=np.datetime64("2025-07-01"))
    removal, second, first = client.row(ID, at="2025-07-01").versions
    assert (removal.since, removal.removed) == ("2025-07-01T00:00:00Z", True)
    assert (second.since, second.changed) == (AT, {"country": "XX"})
    assert (first.since, first.changed["channel"]) == (None, "fax")


def test_client_removes_the_rows_of_a_log_as_they_were_sent(linked, start_app, tmp_path):
    client = client_of(start_app(shutil.copytree(linked, tmp_path / "model"), models=["history"]))

    def paid(at):
        return client.row(ID, at=at).timeline[1].count

    before, since = paid(AT), "2025-06-19 23:30"
    for rows in (ROWS, FRAME, pl.DataFrame(ROWS)):
        client.change(upsert_rows={"payments": FRAME}, at=since)
        assert paid(AT) == before + 2
        client.change(remove_rows={"payments": rows}, correct=True)
        assert paid(since) == paid(AT) == before
    client.change(upsert_rows={"payments": FRAME}, at=since)
    client.change(remove_rows={"payments": FRAME}, at=AT)
    assert (paid(since), paid(AT)) == (before + 2, before)
