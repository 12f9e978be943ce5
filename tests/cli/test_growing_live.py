"""A schema grows while a server answers and a stream of writes goes on."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from fewhop.cli.main import app as command_line
from support import payments
from support.apps import App
from support.processes import Process, eventually
from support.replicas import replica_of

CALLS = 3_000
GRAPH = """
[tables.accounts]
[tables.devices]
[tables.networks]

[tables.logins]
file = "logins.csv"
time = "at"
links = { account_id = "accounts", device_id = "devices", network = "networks" }

[tables.calls]
file = "calls.csv"
time = "at"
links = { caller = "accounts" }
"""
IN_SMALL_CHANGES = """
from fewhop.cli.main import main
from fewhop.training.data.dataset.merge import comparison
comparison.BATCH_ITEMS = 40
main()
"""
ASKED = {"nodes": [f"a{number}" for number in range(1000, 2500, 30)], "at": "2026-01-01"}


def write_files(folder):
    """The first logins again, now with their networks, and a new table."""
    random, logins = np.random.default_rng(0), payments.frames()["logins"][:200]
    networks = [f"n{number}" for number in random.integers(5, size=len(logins))]
    logins.assign(network=networks).to_csv(folder / "logins.csv", index=False)
    calls = {
        "caller": [f"a{number}" for number in random.integers(1000, 2500, CALLS)],
        "at": pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(8_000, size=CALLS), "h"),
        "number": np.arange(CALLS) + 0.5,
    }
    pd.DataFrame(calls).to_csv(folder / "calls.csv", index=False)
    (folder / "graph.toml").write_text(GRAPH)


def stream(app, stopped):
    """Send payments until it is stopped, and return the amount of each."""
    amounts, payment = [], {"payer": "a1000", "payee": "new", "at": "2026-02-01 10:00"}
    while not stopped.wait(0.1):
        amounts.append(len(amounts))
        app.change(upsert_rows={"payments": [payment | {"amount": amounts[-1]}]})
    return amounts


def test_table_and_link_are_added_under_a_stream_and_a_kill_loses_no_row(linked, redis, tmp_path):
    folder, stopped = shutil.copytree(linked, tmp_path / "model"), Event()
    write_files(tmp_path)
    arguments = ["graph", "import", str(folder), "--graph", str(tmp_path / "graph.toml"), "--json"]
    with App(folder, store=redis.url, compact_after=30) as app, ThreadPoolExecutor(1) as pool:

        def answers():
            models = "features", "history", "epic"
            return [app.post(f"/v1/models/{each}/predict", ASKED)["predictions"] for each in models]

        def has_calls():
            assert killed.process.poll() is None, killed.log
            view = app.dispatcher.replica.view
            return "calls" in view.schema.tables and len(view.compacted().table("calls"))

        before, streaming = answers(), pool.submit(stream, app, stopped)
        try:
            with Process() as killed:
                killed.launch(
                    [sys.executable, "-c", IN_SMALL_CHANGES, *arguments], tmp_path / "log"
                )
                eventually(has_calls, seconds=240, pause=0.05)
            refused = CliRunner().invoke(command_line, ["refresh", str(folder), "--json"])
            assert "still adding networks, calls, logins.network" in refused.stdout
            assert answers() == before
            again = CliRunner().invoke(command_line, arguments, catch_exceptions=False)
        finally:
            stopped.set()
        amounts, done = streaming.result(), json.loads(again.stdout)
        assert 0 < done["rows_added"] < CALLS

        call = {"caller": "a1000", "at": "2025-12-01 10:00", "number": -1}
        app.change(upsert_rows={"calls": [call]})
        assert answers() == before

    view = replica_of(folder, redis.url).view
    live, (_, _, received, _) = view.compacted(), payments.timeline_of(view, "new", "2027-01-01")
    assert sorted(row["amount"] for row in received) == amounts
    assert sorted(live.table("calls").column(0)) == [-1, *(np.arange(CALLS) + 0.5)]
    assert len(live.table("logins")) == len(payments.frames()["logins"])
    assert ((live.table("logins").links("network") >= 0).sum(), live.schema.unfilled) == (200, ())

    refreshing = ["refresh", str(folder), "--students", "history", "--epochs", "1", "--json"]
    CliRunner().invoke(command_line, refreshing, catch_exceptions=False)
    release = folder / "releases" / "2"
    encoder = json.loads((release / "manifest.json").read_text())["models"]["history"]["encoder"]
    assert {"calls.caller", "logins.network"} <= set(encoder["parameters"]["links"])
    assert '"calls"' in (release / "inputs.json").read_text()
