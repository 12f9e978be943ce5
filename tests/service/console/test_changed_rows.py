"""Rows that change or are removed: what the timeline has of them, and how the page writes them."""

import shutil

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from fewhop.core.schema.change import Change
from fewhop.core.schema.times import parse_time
from fewhop.service.console import timeline as drawing
from support import linked as small
from support.apps import App
from support.console import (
    AT,
    MARKUP,
    ROW_MODELS,
    enter,
    expect_fault,
    expect_scores,
    expect_stored,
    fits,
    press,
    version_of,
    visit_row,
)

LANE_ROWS = 60


def day(number):
    return f"2025-06-{number:02d}T00:00:00Z"


def payment(payer, number):
    return {"payer": payer, "payee": "a1001", "amount": number, "at": day(number)}


def live(server, account):
    """An account that moves on the 10th, loses a payment on the 15th, and goes on the 20th."""
    row = {"account_id": account, "signup_at": day(1), "country": "DE"}
    payments = [payment(account, number) for number in (2, 5, 12)]
    server.change(upsert_rows={"accounts": [row], "payments": payments}, at=day(1))
    server.change(upsert_rows={"accounts": [row | {"country": "FR"}]}, at=day(10))
    server.change(remove_rows={"payments": payments[:1]}, at=day(15))
    server.change(remove_rows={"accounts": [account]}, at=day(20))


@pytest.fixture(scope="module")
def app(linked, tmp_path_factory):
    folder = shutil.copytree(linked, tmp_path_factory.mktemp("changed") / "model")
    with App(folder, models=["history"]) as app:
        live(app, "gone")
        yield app


def timeline(app, node, **options):
    return app.post("/v1/console/timeline", {"nodes": [node], **options})


def lane_of(found, column):
    return next(lane for lane in found["lanes"] if lane["column"] == column)


def check_curve(app, found, node, **options):
    """Each of the last curve's points is what the API gives as of its time."""
    points = zip(found["moments"], found["curves"][-1]["points"], strict=True)
    for moment, point in (pair for pair in points if pair[0] % 3_600_000 == 0):
        reply = app.predict(node, model="history", at=int(moment), skip_unknown=True, **options)
        expected = [each["scores"]["1"] for each in reply["predictions"]] or [None]
        assert [point] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("number", "country", "known"),
    [
        (3, "DE", [2]),
        (10, "FR", [2, 5]),
        (14, "FR", [2, 5, 12]),
        (15, "FR", [5, 12]),
        (20, "FR", []),
    ],
)
def test_timeline_has_the_versions_of_its_moment_and_all_changes(app, number, country, known):
    found = timeline(app, "gone", at=day(number))
    own, paid = found["lanes"][0], lane_of(found, "payer")
    assert found["exists"] == own["rows"][0]["known"] == (number < 20)
    assert own["rows"][0]["values"]["country"] == country
    assert [(each["time"], each["changed"]) for each in own["changes"]] == [
        (day(10), {"country": "FR"}),
        (day(20), None),
    ]
    amounts = {row["values"]["amount"]: row["known"] for row in paid["rows"]}
    assert amounts == {amount: amount in known for amount in (2, 5, 12)}
    assert paid["known"] == len(known)
    removals = {each["time"]: each["values"] for each in paid["changes"]}
    assert removals == {day(15): payment("gone", 2), day(20): None}
    assert ("a1001" in [peer["id"] for peer in found["peers"]]) == bool(known)


def test_curve_is_exact_at_each_change_and_ends_with_the_row(app):
    found = timeline(app, "gone")
    assert found["at"] == day(20)
    for number in (10, 15, 20):
        assert pd.Timestamp(day(number)).timestamp() * 1_000 in found["moments"]
    check_curve(app, found, "gone")


@pytest.mark.parametrize("timing", [{"at": day(6)}, {"correct": True}])
def test_tried_change_is_drawn_as_it_is_once_stored(app, timing):
    account = f"tried-{next(iter(timing))}"
    row = {"account_id": account, "signup_at": day(1), "country": "DE"}
    payments = [payment(account, number) for number in (2, 4)]
    app.change(upsert_rows={"accounts": [row], "payments": payments}, at=day(1))
    app.change(upsert_rows={"accounts": [{"account_id": account, "country": "US"}]}, at=day(9))
    change = timing | {
        "upsert_rows": {"accounts": [{"account_id": account, "channel": "web"}]},
        "remove_rows": {"payments": payments[:1]},
    }
    tried = timeline(app, account, at=day(7), assume=change)
    check_curve(app, tried, account, assume=change)
    app.change(**change)
    stored = timeline(app, account, at=day(7))
    assert tried["curves"][-1]["points"] == pytest.approx(stored["curves"][0]["points"], abs=1e-5)
    marks = [each for lane in tried["lanes"] for each in lane["rows"] + lane["changes"]]
    times = [each["time"] for each in marks if each["tried"]]
    assert times == ([day(1)] if "correct" in timing else [day(1), day(6), day(6)])
    assert [each | {"tried": False} for each in marks] == [
        each for lane in stored["lanes"] for each in lane["rows"] + lane["changes"]
    ]
    again = app.http.post("/v1/console/timeline", json={"nodes": [account], "assume": change})
    assert "payments[0]: this row is no longer stored" in again.json()["error"]["message"]


def test_row_with_many_versions_gives_the_changes_nearest_to_the_time(app):
    times = pd.date_range("2025-06-02", periods=5 * LANE_ROWS, freq="h")
    times = times.strftime("%Y-%m-%dT%H:%M:%SZ").tolist()
    row = {"account_id": "restless", "signup_at": day(1)}
    for index, time in enumerate(times):
        app.change(upsert_rows={"accounts": [row | {"country": ("DE", "FR")[index % 2]}]}, at=time)
    own = timeline(app, "restless", at=times[2 * LANE_ROWS])["lanes"][0]
    assert [each["time"] for each in own["changes"]] == times[LANE_ROWS + 1 : 3 * LANE_ROWS + 1]
    assert [own["rows"][0][part]["country"] for part in ("values", "latest")] == ["DE", "FR"]


PAYMENTS = st.fixed_dictionaries(
    {
        "payer": st.sampled_from(["own", "other"]),
        "amount": st.sampled_from([1, 2]),
        "at": st.sampled_from([day(1), day(2)]),
    }
)


@given(
    st.lists(st.tuples(st.sampled_from("pq"), st.none() | PAYMENTS), max_size=8), st.integers(1, 12)
)
def test_lane_follows_rows_that_change_their_links_and_come_back(monkeypatch, history, moment):
    """Each day from the 3rd on writes a payment or removes it. A dict of them is the reference."""
    monkeypatch.setattr(drawing, "curves", lambda *_: [])
    view = small.holding([("accounts", {"id": "own", "at": day(1)})])
    held, standing, ends = {}, {}, set()
    for number, (id, cells) in enumerate(history, 3):
        if cells:
            change = Change(upsert_rows={"payments": [cells | {"id": id}]}, at=day(number))
        else:
            change = Change(remove_rows={"payments": [id]}, at=day(number))
        view = view.apply(change).committed()
        if cells and (number <= moment or id not in held):  # A first version has no start.
            held[id] = cells
        elif number <= moment and id in held:
            held[id] = None
        if not cells and standing.get(id):
            ends.add(day(number))
        standing[id] = cells

    at = parse_time(day(moment))
    found = drawing.of(None, view, table=None, id="own", assume=Change(), at=at)
    (lane,) = (lane for lane in found.lanes if lane.column == "payer")
    expected = {
        id: cells | {"id": id, "payee": None}
        for id, cells in held.items()
        if cells and cells["payer"] == "own" and cells["at"] <= day(moment)
    }
    assert {row.values["id"]: row.values for row in lane.rows if row.known} == expected
    assert lane.known == len(expected)
    assert all(row.removed == (standing[row.values["id"]] is None) for row in lane.rows)
    assert {each.time for each in lane.changes if each.changed is None} <= ends


def test_page_shows_changes_and_a_removed_row_has_no_score(page, server):
    live(server, "left")
    visit_row(page, server, node="left", at=day(16))
    changes = page.locator("#events .change:not(.unknown) .cells")
    expect(changes).to_have_text(["removedpayee a1001amount 2", "changedcountry DE → FR"])
    expect(page.locator("#chart .change")).to_have_count(4)
    expect(page.locator("#own")).to_be_hidden()
    press(page, "Later row \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}")
    expect(page.locator("#asked")).to_contain_text("2025-06-20 00:00:00, removed by then")
    expect(page.get_by_role("article")).to_have_count(0)

    press(page, "Add a row to accounts")
    enter(page, "account_id", "left")
    expect_fault(page, "account_id", "which a removed row had")


def test_change_from_now_on_is_tried_and_stored_and_leaves_the_past(page, server):
    account, version = "a2430", version_of(server)
    before = server.get(f"/v1/graph/nodes/{account}")["features"]
    country = "FR" if before["country"] != "FR" else "DE"
    visit_row(page, server, node=account, at=AT)
    press(page, "Change this row")
    expect(page.locator("#store")).to_be_hidden()
    page.get_by_label("country").select_option(country)
    press(page, "Score with these")
    press(page, "Answer as of now")
    expect(page.locator("#events .change.assumed:not(.unknown)")).to_contain_text(f"→ {country}")
    now = page.get_by_label("As of (UTC)").input_value()
    assume = {"upsert_rows": {"accounts": [{"account_id": account, "country": country}]}}
    expect_scores(page, server, account, models=ROW_MODELS, at=now, assume=assume)
    assert version_of(server) == version

    server.change(upsert_rows={"accounts": [{"account_id": account, "channel": MARKUP}]})
    press(page, "Store 1 change")
    line = f'"{account}" of accounts: country from "{before["country"]}" to "{country}".'
    expect_stored(page, version + 2, f"From now on, change {line}")
    expect(page.locator("#events .change:not(.unknown, .assumed)")).to_contain_text(
        [country, MARKUP]
    )
    path = f"/v1/graph/nodes/{account}"
    assert server.get(path)["features"] == {"country": country, "channel": MARKUP}
    assert server.get(path, at=AT)["features"] == before


def test_logs_row_and_then_its_account_are_taken_out_of_the_past_on_purpose(page, server):
    page.set_viewport_size({"width": 360, "height": 740})
    account, mistaken = "mistaken", payment("mistaken", 5)
    rows = {"accounts": [{"account_id": account, "signup_at": day(1)}]}
    version = server.change(upsert_rows=rows | {"payments": [payment(account, 2), mistaken]})
    visit_row(page, server, node=account, at=AT)
    page.get_by_role("button", name="Remove this row of payments").first.click()
    expect(page.locator("#not-yet")).to_contain_text("leave the change out")
    page.get_by_label("Correct the past").check()
    assume = {"remove_rows": {"payments": [mistaken]}, "correct": True}
    expect_scores(page, server, account, models=ROW_MODELS, at=AT, assume=assume)
    assert fits(page)
    page.reload()
    press(page, "Store 1 change")
    expect(page.locator("#problem")).to_contain_text("This rewrites the past")
    assert version_of(server) == version
    press(page, "Rewrite the past")
    expect_stored(page, version + 1)
    paid = server.get(f"/v1/graph/nodes/{account}", at=day(6))["timeline"][1]
    assert paid["rows"] == [payment(account, 2)]

    press(page, "Remove this row")
    expect(page.get_by_label("From now on")).to_be_checked()
    page.get_by_label("Correct the past").check()
    expect(page.locator("#asked")).to_contain_text("removed by then")
    press(page, "Store 1 change")
    expect(page.locator("#problem")).to_contain_text("its labels and its rows of logins and pay")
    press(page, "Remove them all")
    press(page, "Rewrite the past")
    expect_stored(page, version + 2)
    assert server.http.get(f"/v1/graph/nodes/{account}", params={"at": day(6)}).status_code == 404
