"""When a write gets no answer, the page says that it does not know, and writes it at most once."""

from playwright.sync_api import expect

from support.console import (
    AT,
    enter,
    expect_fault,
    expect_row,
    expect_stored,
    lose_reply,
    press,
    version_of,
    visit,
    visit_row,
)

CHANGES, RECEIPTS = "**/v1/graph/changes", "**/v1/console/receipts/*"


def try_payment(page, server, account):
    visit_row(page, server, node=account, at=AT)
    press(page, "Add a row to payments")
    page.get_by_label("payee", exact=True).fill("a1001")
    page.get_by_label("amount").fill("77")


def amounts_paid(server, account):
    timeline = server.get(f"/v1/graph/nodes/{account}")["timeline"]
    rows = next(each["rows"] for each in timeline if each["column"] == "payer")
    return [row["amount"] for row in rows if row["at"] == "2025-12-30T12:00:00Z"]


def expect_doubt(page):
    expect(page.locator("#outcome")).to_contain_text("may or may not be stored")
    expect(page.locator("#what-if")).not_to_contain_text("written")


def store_without_arriving(page):
    """Press Store, and return the request, which the server never gets."""
    page.route(CHANGES, lambda route: route.abort(), times=1)
    with page.expect_request(CHANGES) as sent:
        page.locator("#store").click()
    expect_doubt(page)
    return sent.value


def deliver(server, request):
    key = {"Idempotency-Key": request.headers["idempotency-key"]}
    return server.post("/v1/graph/changes", request.post_data_json, **key)["graph_version"]


def test_page_admits_a_lost_reply_and_finds_out_even_after_a_reload(page, server):
    try_payment(page, server, "a2410")
    version = version_of(server)
    page.route(RECEIPTS, lambda route: route.abort())
    page.route(CHANGES, lose_reply, times=1)
    press(page, "Store 1 row")
    expect_doubt(page)
    page.reload()
    expect_doubt(page)
    page.unroute(RECEIPTS)
    expect_stored(page, version + 1)
    expect(page.locator("#store")).to_be_hidden()
    assert amounts_paid(server, "a2410") == [77]


def test_retry_checks_again_that_the_id_is_free(page, writable):
    visit(page, writable)
    page.get_by_label("New node").check()
    page.get_by_label("Id", exact=True).fill("contested")
    enter(page, "orders", "3")
    store_without_arriving(page)
    writable.change(upsert_nodes=[{"id": "contested", "features": {"orders": 50}}])
    page.locator("#store").click()
    expect_fault(page, "Id", "already has a node")
    assert writable.get("/v1/graph/nodes/contested")["features"]["orders"] == 50


def test_store_that_hangs_ends_and_its_late_arrival_adds_nothing_to_the_retry(page, server):
    page.clock.install()
    try_payment(page, server, "a2411")
    version = version_of(server)
    page.route(CHANGES, lambda route: None, times=1)
    with page.expect_request(CHANGES) as hung:
        press(page, "Store 1 row")
    page.clock.fast_forward("01:00")
    expect_doubt(page)
    press(page, "Store 1 row")
    expect_stored(page, version + 1)
    assert deliver(server, hung.value) == version + 1
    assert amounts_paid(server, "a2411") == [77]


def test_link_is_followed_though_the_page_rewrites_its_address_before_it_hears_of_it(page, server):
    visit_row(page, server, node="a2414", at=AT)
    page.evaluate(
        "const before = location.href; location.hash = 'node=a2415';"
        "history.replaceState(null, '', before)"
    )
    expect_row(page, "a2415")


def test_of_two_unanswered_attempts_the_page_names_the_one_that_was_stored(page, server):
    for account, arriving in (("a2412", 0), ("a2413", 1)):
        try_payment(page, server, account)
        attempts = [store_without_arriving(page)]
        page.get_by_label("amount").fill("78")
        attempts.append(store_without_arriving(page))
        expect_stored(page, deliver(server, attempts[arriving]))
        expect(page.locator("#outcome")).to_contain_text(f"amount {77 + arriving}")
        assert amounts_paid(server, account) == [77 + arriving]
        if arriving == 0:  # the row was edited since, so it is still in the form
            press(page, "Remove")
