"""Rows that are being tried are kept, and the page says what storing them would do."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from support.console import (
    AT,
    ROW_MODELS,
    enter,
    expect_fault,
    expect_row,
    expect_scores,
    expect_stored,
    press,
    rewrite,
    version_of,
    visit_row,
)


def tried(page, table):
    return page.get_by_role("group", name=f"New row of {table}")


def test_empty_payment_is_stored_only_on_purpose_and_is_spelt_out(page, server):
    page.set_viewport_size({"width": 360, "height": 640})
    visit_row(page, server, node="a2420", at=AT)
    version = version_of(server)
    press(page, "Add a row to payments")
    line = f'A row of payments with payer "a2420" and at "{AT}", but no payee or amount.'
    press(page, "Store 1 row")
    expect(page.locator("#problem")).to_contain_text("This row of payments is empty")
    expect(page.locator("#plan li")).to_have_text([line])
    assert version_of(server) == version
    press(page, "Store it empty")
    expect_stored(page, version + 1, line)
    expect(page.locator("#outcome")).to_be_in_viewport()


def test_unknown_id_is_pointed_out_before_it_is_scored_or_stored(page, server):
    visit_row(page, server, node="a2421", at=AT)
    version, assumed = version_of(server), []
    page.on("request", lambda r: "predict" in r.url and assumed.append(r.post_data_json["assume"]))
    press(page, "Add a row to logins")
    page.get_by_label("device_id").fill("d-mistyped")
    for button in ("Score with these", "Store 1 row"):
        press(page, button)
        expect_fault(page, "device_id", 'There is no "d-mistyped" in devices')
    assert not any(assumed)
    assert version_of(server) == version

    press(page, "It is a new id")
    new_id = 'A new id of devices: "d-mistyped".'
    expect(page.locator("#plan")).to_contain_text(new_id)
    enter(page, "device_id", "d-another")
    expect_fault(page, "device_id", 'There is no "d-another" in devices')
    page.get_by_label("device_id").fill("d-mistyped")
    press(page, "Store 1 row")
    expect_stored(page, version + 1)
    expect(page.locator("#outcome")).to_contain_text(new_id)


def test_stored_label_is_replaced_only_on_purpose(page, server):
    def labels():
        return [each["label"] for each in server.get("/v1/graph/nodes/a1420")["labels"]]

    (before,) = labels()
    after, version = str(1 - int(before)), version_of(server)
    visit_row(page, server, node="a1420")
    example = page.get_by_label("As of (UTC)").input_value()
    press(page, "Add a row to fraud")
    page.get_by_role("combobox", name="fraud").select_option(after)
    page.get_by_label("decided_at").fill(example)
    page.get_by_label("reported_at").fill(AT)
    press(page, "Store 1 row")
    expect(page.locator("#problem")).to_contain_text(f'"a1420" at {example} from {before} ')
    assert labels() == [before]
    press(page, "Replace the label")
    expect_stored(page, version + 1)
    expect(page.locator("#outcome")).to_contain_text(f"to {after} (known from {AT})")
    assert labels() == [after]


@pytest.mark.parametrize(("values", "known"), [(["n/a"], None), (["0", "1"], AT)])
def test_label_that_would_be_dropped_or_overwritten_by_another_is_refused(server, values, known):
    label = {"account_id": "a2422", "decided_at": AT, "reported_at": known}
    assume = {"upsert_rows": {"fraud": [label | {"fraud": value} for value in values]}}
    reply = server.http.post("/v1/console/timeline", json={"nodes": ["a2422"], "assume": assume})
    assert "a label has no value, or two have" in reply.json()["error"]["message"]


def test_label_tried_at_the_time_on_screen_counts_or_the_page_says_from_when(page, server):
    visit_row(page, server, node="a2422", at=AT)
    press(page, "Add a row to fraud")
    page.get_by_role("combobox", name="fraud").select_option("1")
    press(page, "Score with these")
    expect(page.locator("#events .assumed:not(.unknown)")).to_have_count(1)
    label = {"account_id": "a2422", "fraud": 1, "decided_at": "2025-12-30 11:59:59"}
    assume = {"upsert_rows": {"fraud": [label | {"reported_at": AT}]}}
    expect_scores(page, server, "a2422", models=ROW_MODELS, at=AT, assume=assume)
    expect(page.locator("#unread")).to_be_hidden()

    enter(page, "decided_at", AT)
    expect(page.locator("#unread")).to_contain_text("after its decided_at")
    expect(page.locator("#unread")).to_contain_text(f"known only from {AT}.000001")
    press(page, "Answer as of then")
    expect(page.get_by_label("As of (UTC)")).to_have_value(f"{AT}.000001")
    expect(page.locator("#events .assumed:not(.unknown)")).to_have_count(1)


def test_label_that_takes_a_fixed_time_to_be_known_is_dated_that_much_earlier(page, server):
    wait = {"known": None, "known_after_seconds": 30 * 86_400}
    rewrite(page, "**/v1/models?*", lambda release: release["task"].update(wait))
    visit_row(page, server, node="a2422", at=AT)
    press(page, "Add a row to fraud")
    example = pd.Timestamp(AT) - pd.Timedelta(days=30)
    expect(page.get_by_label("decided_at")).to_have_value(str(example))


def test_rows_follow_a_new_account_that_is_renamed_and_no_others_do(page, server):
    visit_row(page, server, node="a2423", at=AT)
    for table in ("accounts", "logins", "payments"):
        press(page, f"Add a row to {table}")
    page.get_by_label("country").select_option("FR")
    page.get_by_label("password_ok").select_option("true")
    page.get_by_label("payee", exact=True).fill("a2423")
    own_id = tried(page, "accounts").get_by_label("account_id")
    own_id.clear()
    own_id.press_sequentially("a2423-twin")  # on the way, it is the payee's id
    expect(tried(page, "logins").get_by_label("account_id")).to_have_value("a2423-twin")
    expect(page.get_by_label("payee", exact=True)).to_have_value("a2423")
    press(page, "Score with these")
    expect_row(page, "a2423-twin")

    enter(page, "Row id", "renamed")
    press(page, "Give the new row this id")
    expect_row(page, "renamed")
    version = version_of(server)
    press(page, "Store 3 rows")
    expect_stored(page, version + 1)
    stored = server.get("/v1/graph/nodes/renamed")
    counts = {rows["column"]: rows["count"] for rows in stored["timeline"]}
    assert counts == {"account_id": 1, "payer": 1, "payee": 0}
    assert stored["features"]["country"] == "FR"


def test_tried_rows_outlast_a_reload_a_link_and_back(page, server):
    def expect_draft(account):
        expect_row(page, account)
        expect(page.get_by_label("amount")).to_have_value("12")
        expect(page.locator("#events .assumed")).to_have_count(1)

    visit_row(page, server, node="a2424", at=AT)
    press(page, "Add a row to payments")
    page.get_by_label("payee", exact=True).fill("a2425")
    page.get_by_label("amount").fill("12")
    page.reload()
    expect_draft("a2424")
    page.locator("#events .assumed").get_by_role("link", name="a2425").click()
    expect_draft("a2425")
    page.go_back()
    expect_draft("a2424")


def test_new_row_has_the_parts_of_its_key_and_no_time_that_a_link_gives(page, server):
    key = {"id": "payer+line", "id_parts": ["payer", "line"], "time_from": "payer"}
    rewrite(page, "**/v1/models?*", lambda release: release["tables"][-1].update(key))
    visit_row(page, server, node="a2424", at=AT)
    press(page, "Add a row to payments")
    fields = tried(page, "payments").locator(".field > .name")
    expect(fields).to_have_text(["line", "payer", "payee", "amount"])
    with page.expect_request("**/timeline") as asked:
        enter(page, "line", "2")
    rows = asked.value.post_data_json["assume"]["upsert_rows"]
    assert rows == {"payments": [{"payer": "a2424", "line": "2"}]}


def test_kept_draft_holds_nothing_that_the_tables_now_lack(page, server):
    def without_logins_and_amounts(release):
        release["tables"] = [each for each in release["tables"] if each["name"] != "logins"]
        release["tables"][-1]["columns"] = []

    visit_row(page, server, node="a2424", at=AT)
    press(page, "Add a row to logins")
    press(page, "Add a row to payments")
    page.get_by_label("amount").fill("12")
    rewrite(page, "**/v1/models?*", without_logins_and_amounts)
    page.route("**/timeline", lambda route: route.abort())
    with page.expect_request("**/timeline") as asked:
        page.reload()
    rows = asked.value.post_data_json["assume"]["upsert_rows"]
    assert rows == {"payments": [{"payer": "a2424", "at": AT}]}
