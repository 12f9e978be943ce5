"""A page for any linked row, and a row's peers. Both are checked against the source tables."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from fewhop.training.data.sources.public.payments import generate_payments
from support.console import AT, card, enter, expect_fault, expect_row, fits, press, visit_row


@pytest.fixture(scope="module")
def tables():
    graph = generate_payments(1500)
    parts = graph["tables"] | graph["tasks"]
    return {name: part["file"] for name, part in parts.items() if "file" in part}


@pytest.fixture(scope="module")
def ring(tables):
    """The logins on the device that the most accounts shared in the first half of the year."""
    logins = tables["logins"]
    device = logins[logins["at"] < "2025-06-01"].groupby("device_id").account_id.nunique().idxmax()
    return logins[logins.device_id == device]


def test_device_has_a_page_that_lists_what_links_to_it(page, server, tables, ring):
    device, account = ring.device_id.iloc[0], ring.account_id.iloc[0]
    visit_row(page, server, node=account, at=AT)
    page.locator("#events").get_by_role("link", name=device, exact=True).first.click()
    for _ in range(2):
        expect(page.locator("#asked")).to_have_text(f"{device}a row of devices, as of {AT}")
        logins = page.locator("#events li", has_text="logins")
        expect(logins.locator(".time")).to_have_text([str(at) for at in ring["at"][::-1]])
        expect(logins.get_by_role("link")).to_have_text(ring.account_id[::-1].tolist())
        expect(page.get_by_role("article")).to_have_count(0)
        expect(page.locator("#caveat")).to_be_empty()
        page.reload()

    labels = tables["fraud"].set_index("account_id").fraud
    expected = {f"{id}fraud = {labels[id]}" for id in ring.account_id}
    expect(page.locator("#peer-list .who")).to_have_count(len(expected))
    assert set(page.locator("#peer-list .who").all_text_contents()) == expected

    enter(page, "As of (UTC)", str(ring["at"].iloc[0]))
    expect(page.locator("#peer-list .who")).to_have_text([account])
    page.set_viewport_size({"width": 360, "height": 740})
    assert fits(page)
    page.locator("#peer-list").get_by_role("link", name=account).click()
    expect_row(page, account)
    expect(card(page, "history").locator(".verdict")).to_be_visible()
    page.go_back()
    expect_row(page, device)


def test_row_of_any_table_is_found_by_its_id(page, server, ring):
    visit_row(page, server, node="a1500")
    page.get_by_label("Table", exact=True).select_option("devices")
    expect(page.locator("#asked")).to_contain_text("a row of devices")
    enter(page, "Row id", "a1500")
    expect_fault(page, "Row id", 'has no row "a1500"')
    enter(page, "Row id", device := ring.device_id.iloc[0])
    expect(page.get_by_label("As of (UTC)")).to_have_value(str(ring["at"].max()))
    press(page, "Add a row to logins")
    expect(page.get_by_label("device_id")).to_have_value(device)


def test_page_says_how_peers_are_linked_and_marks_their_events(page, server, ring):
    device, account = ring.device_id.iloc[0], ring.account_id.iloc[0]
    visit_row(page, server, node=account, at=AT)
    others = ring[ring.account_id != account].tail(8)
    for login in others.itertuples():
        peer = page.locator("#peer-list li", has=page.locator(".who", has_text=login.account_id))
        expect(peer).to_contain_text(f"same device_id {device} in logins")
        title = f"{login.account_id}, device_id {device}, {login.at}"
        expect(page.locator("#chart .peer title", has_text=title)).to_have_count(1)
    labels = page.locator("#chart .peer title", has_text=f"{login.account_id}, fraud = ")
    expect(labels).to_have_count(1)
    named = page.locator(".past", has=page.get_by_text("peer", exact=True))
    expect(named.first).to_contain_text(re.compile(" in (logins|payments)"))

    press(page, f"Try a label for {login.account_id}")
    page.get_by_role("combobox", name="fraud").select_option("0")
    press(page, "Score with these")
    expect(page.locator("#chart .peer.assumed")).to_have_count(1)
    expect(peer.locator(".label")).to_have_text("fraud = 0")


@pytest.mark.parametrize("account", [f"a{number}" for number in range(1010, 1700, 90)])
def test_ties_are_in_the_tables_and_cover_the_peers_that_weighed_most(server, tables, account):
    at = pd.Timestamp("2025-08-01")
    found = server.post("/v1/console/timeline", {"nodes": [account], "at": str(at)})
    for peer in found["peers"]:
        for tie in peer["ties"]:
            rows = tables[tie["table"]].query("`at` <= @at")
            if tie["shared_id"]:
                rows = rows[rows[tie["column"]] == tie["shared_id"]].drop(columns=tie["column"])
            else:
                rows = rows[rows[tie["column"]] == peer["id"]]
            assert {account, peer["id"]} <= set(rows.to_numpy().ravel())
    (answer,) = server.predict(account, model="history", at=str(at), explain=True)["predictions"]
    named = {each["id"] for each in answer["explanation"]["neighbors"] if not each["direct"]}
    assert named <= {peer["id"] for peer in found["peers"]}


def test_curve_is_exact_on_both_sides_of_a_peers_label(server, tables, ring):
    known = tables["fraud"].set_index("account_id").reported_at[ring.account_id.iloc[-1]]
    at = str(known + pd.Timedelta(minutes=1))
    found = server.post("/v1/console/timeline", {"nodes": [ring.account_id.iloc[0]], "at": at})
    after = found["moments"].index(known.timestamp() * 1_000)
    assert found["moments"][after] - found["moments"][after - 1] < 0.01


@pytest.mark.parametrize("table", ["logins", "nowhere", ["devices"]])
def test_table_without_ids_has_no_pages(server, table):
    reply = server.http.post("/v1/console/timeline", json={"nodes": ["d1"], "table": table})
    assert reply.status_code == 422
    assert reply.json()["error"]["message"].startswith("table: ")
