"""The console on linked tables. Each test writes only to accounts of its own."""

import re
from urllib.parse import urlencode

import pandas as pd
import pytest
from playwright.sync_api import expect

from fewhop.training.data.sources.public.payments import generate_payments
from support.console import (
    AT,
    MARKUP,
    ROW_MODELS,
    card,
    enter,
    expect_fault,
    expect_scores,
    expect_stored,
    fits,
    press,
    rewrite,
    version_of,
    visit_row,
)

LANE_ROWS = 60


def test_page_shows_what_was_known_at_each_time(page, server):
    account, graph = "a2300", generate_payments(1500)
    accounts, _, logins, payments = (table.get("file") for table in graph["tables"].values())
    label = graph["tasks"]["fraud"]["file"].set_index("account_id").loc[account]
    times = [
        *accounts.signup_at[accounts.account_id == account],
        *logins["at"][logins.account_id == account],
        *payments["at"][payments.payer == account],
        *payments["at"][payments.payee == account],
        label.reported_at,
    ]
    box, student = page.get_by_label("As of (UTC)"), server.get("/v1/models")["default_model"]

    def expect_as_of(at):
        expect(page.locator("#asked")).to_have_text(f"{account}as of {at}")
        known = sorted((str(time) for time in times if time <= pd.Timestamp(at)), reverse=True)
        expect(page.locator("#events li:not(.unknown) .time")).to_have_text(known)
        expect_scores(page, server, account, models=ROW_MODELS, at=str(at))
        (found,) = server.predict(account, model="history", at=str(at), explain=True)["predictions"]
        (default,) = server.predict(account, model=student, at=str(at))["predictions"]
        expect(page.locator(".readings text")).to_have_text(f"{default['scores']['1']:.1%}")
        towards_fraud = found["explanation"]["neighbors"][0]["effect"] * (
            1 if found["label"] == "1" else -1
        )
        expect(card(page, "history").locator(".past .weight").first).to_have_text(
            f"{100 * towards_fraud:+.1f}".replace("-", "\N{MINUS SIGN}")
        )

    visit_row(page, server, node=account)
    expect_as_of(label.decided_at)
    asked = {"model": "teacher", "at": str(label.decided_at), "explain": True}
    first, *_ = server.predict(account, **asked)["predictions"][0]["explanation"]["features"]
    expect(card(page, "teacher").locator(".reason .what").first).to_have_text(first["name"])
    press(page, "Later row \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}")
    expect_as_of(min(time for time in times if time > label.decided_at))

    chart = page.get_by_role("slider").bounding_box()
    page.mouse.move(chart["x"] + chart["width"] / 2, chart["y"] + 20)
    page.mouse.down()
    page.mouse.move(chart["x"] + chart["width"] + 5, chart["y"] + 20, steps=5)
    page.mouse.up()
    expect(page.locator("#events .unknown")).to_have_count(0)
    expect(page.locator("#busy")).to_be_hidden()
    expect_as_of(dragged := box.input_value())
    page.wait_for_url(f"**/#{urlencode({'node': account, 'at': dragged})}")

    enter(page, "As of (UTC)", "last Tuesday")
    expect_fault(page, "As of (UTC)", "Must be a time")
    expect(page.locator("#caveat")).to_contain_text("Out of date")
    enter(page, "As of (UTC)", "2025-12-30T14:00+02:00")
    expect(box).to_have_value(AT)


def test_row_is_scored_and_stored_as_the_form_shows_it(page, server):
    account, version = "a2400", version_of(server)
    visit_row(page, server, node=account, at=AT)
    press(page, "Add a row to payments")
    page.get_by_label("payee").fill(MARKUP)
    enter(page, "amount", "lots")
    expect_fault(page, "amount", '"lots"')
    enter(page, "amount", "900")
    press(page, "It is a new id")
    row = {"payer": account, "payee": MARKUP, "amount": 900, "at": AT}
    assume = {"upsert_rows": {"payments": [row]}}
    expect_scores(page, server, account, models=ROW_MODELS, at=AT, assume=assume)
    expect_scores(page, server, account, ".before", ROW_MODELS, at=AT)
    expect(page.locator("#events .assumed a")).to_have_text(MARKUP)
    assert version_of(server) == version

    page.get_by_role("slider").press("Home")
    expect(page.locator("#unread")).to_contain_text(f"payments is known only from {AT}")
    page.get_by_label("amount").fill("901.5")
    expect(page.locator("#caveat")).to_contain_text("Out of date")
    press(page, "Store 1 row")
    expect_stored(page, version + 1)
    expect(page.locator("#store")).to_be_hidden()
    timeline = server.get(f"/v1/graph/nodes/{account}")["timeline"]
    paid = next(rows["rows"] for rows in timeline if rows["column"] == "payer")
    assert [each for each in paid if each["payee"] == MARKUP] == [
        row | {"amount": 901.5, "at": "2025-12-30T12:00:00Z"}
    ]


def test_new_row_is_tried_on_a_phone_and_takes_no_stored_id(page, server):
    page.set_viewport_size({"width": 360, "height": 740})
    visit_row(page, server, node="a2450", at=AT)
    enter(page, "Row id", new := "newcomer " * 12 + "1")
    expect_fault(page, "Row id", "has no row")
    press(page, "Add a row to accounts")
    page.get_by_label("country").select_option("FR")
    press(page, "Score with these")
    assume = {"upsert_rows": {"accounts": [{"account_id": new, "signup_at": AT, "country": "FR"}]}}
    expect_scores(page, server, new, models=ROW_MODELS, at=AT, assume=assume)
    expect(page.locator("#brief")).to_be_in_viewport()
    assert fits(page)

    version = version_of(server)
    page.get_by_label("account_id").fill("a2450")
    press(page, "Store 1 row")
    expect_fault(page, "account_id", "which another row has")
    assert version_of(server) == version


def test_long_past_gives_the_rows_nearest_to_the_time_and_counts_all(server):
    times = pd.date_range("2025-06-01", periods=5 * LANE_ROWS, freq="h")
    times = times.strftime("%Y-%m-%dT%H:%M:%SZ").tolist()
    server.change(upsert_rows={"logins": [{"account_id": "busy", "at": at} for at in times]})
    for place in (0, 2 * LANE_ROWS, len(times) - 2):
        found = server.post("/v1/console/timeline", {"nodes": ["busy"], "at": times[place]})
        (lane,) = (lane for lane in found["lanes"] if lane["table"] == "logins")
        nearest = times[max(place + 1 - LANE_ROWS, 0) : place + 1 + LANE_ROWS]
        assert sorted(row["time"] for row in lane["rows"]) == nearest
        assert lane["known"] == place + 1
        assert lane["spans"][0][0] == pd.Timestamp(times[0]).timestamp() * 1_000


@pytest.mark.parametrize("at", ["0001-01-01", "9999-12-31 23:59:59", "9999-12-31 23:59:59.999999"])
def test_timeline_takes_the_first_and_the_last_time(server, at):
    assume = {"upsert_rows": {"logins": [{"account_id": "a2001", "at": at}]}}
    found = server.post("/v1/console/timeline", {"nodes": ["a2001"], "assume": assume})
    assert found["at"].startswith(at[:10])
    assert all(len(curve["points"]) == len(found["moments"]) for curve in found["curves"])


@pytest.mark.parametrize("asked", [None, AT])
@pytest.mark.parametrize("at", ["0001-01-01", "9999-12-31 23:59:59.999999"])
def test_label_at_either_end_of_time_is_drawn(server, at, asked):
    label = {"account_id": "a2001", "fraud": 1, "decided_at": at, "reported_at": at}
    body = {"nodes": ["a2001"], "at": asked, "assume": {"upsert_rows": {"fraud": [label]}}}
    labels = server.post("/v1/console/timeline", body)["lanes"][-1]["rows"]
    assert [row["time"][:10] for row in labels if row["tried"]] == [at[:10]]


def test_label_dated_ahead_of_the_clock_moves_neither_the_opening_time_nor_the_axis(page, server):
    account, slider = "a2310", page.get_by_role("slider")

    def opened():
        page.goto("about:blank")
        visit_row(page, server, node=account)
        expect(slider).to_have_attribute("aria-valuenow", re.compile(r"\d"))
        return [slider.get_attribute(f"aria-value{name}") for name in ("min", "now", "max")]

    before, drawn = opened(), page.locator("#chart .event").count()
    label = {"account_id": account, "fraud": 1, "decided_at": "9999-01-01"}
    server.change(upsert_rows={"fraud": [label | {"reported_at": "9999-01-02"}]}, at="9999-01-02")
    assert opened() == before
    expect(page.locator("#chart .event")).to_have_count(drawn)
    labels = server.post("/v1/console/timeline", {"nodes": [account]})["lanes"][-1]["rows"]
    assert "9999-01-02" in [row["time"][:10] for row in labels]


def test_footer_on_a_phone_follows_the_positive_class_whatever_the_answer(page, server):
    page.set_viewport_size({"width": 360, "height": 740})
    accounts = [f"a{number}" for number in range(1100, 1400)]
    student = server.get("/v1/models")["default_model"]
    found = server.predict(*accounts, model=student, at=AT)["predictions"]
    by_risk = sorted(found, key=lambda each: each["scores"]["1"])
    assert by_risk[0]["label"] == "0"
    for each in (by_risk[0], by_risk[-1]):
        visit_row(page, server, node=each["id"], at=AT)
        expect(page.locator("#brief")).to_have_text(
            f"{student}: fraud 1 · {each['scores']['1']:.1%} answer: {each['label']}"
        )
        expect(page.locator("#brief")).to_be_in_viewport(ratio=1)

    rewrite(page, "**/v1/models?*", lambda release: release.update(positive_class=None))
    page.reload()
    scores = " ".join(f"{label} · {each['scores'][label]:.1%}" for label in "01")
    expect(page.locator("#brief")).to_have_text(f"{student}: fraud {scores}")
