"""The console on a ranking."""

import shutil

from playwright.sync_api import expect

from support.baskets import TEST_FROM as AT
from support.console import card, fits, press, visit_row

ROW = "c007"


def test_ranking_shows_its_list_its_reasons_a_tried_basket_and_the_baselines(
    page, ranking, start_server, tmp_path
):
    server = start_server(shutil.copytree(ranking, tmp_path / "model")).ready()

    def expect_lists(**options):
        for model in ("teacher", "features"):
            reply = server.predict(ROW, model=model, at=AT, explain=True, **options)
            items = reply["predictions"][0]["items"]
            shown = card(page, model).locator("summary")
            expect(shown.locator(".name")).to_have_text([item["id"] for item in items])
            scores = [f"{100 * item['score']:.1f}%" for item in items]
            expect(shown.locator(".now")).to_have_text(scores)
        return items

    visit_row(page, server, node=ROW, at=AT)
    items, student = expect_lists(), card(page, "features")
    expect(page.locator("#curves")).to_contain_text(f"score of product_id = {items[0]['id']}")
    expect(page.locator("#chart .curve")).to_have_count(3)
    report = server.get("/v1/report")["ranking"]
    figures = page.get_by_role("region", name="Lists of ten")
    for name, scores in (report["models"] | report["baselines"]).items():
        line = figures.get_by_role("row").filter(has_text=name)
        expect(line.get_by_role("cell").first).to_have_text(f"{100 * scores['all']['map']:.1f}%")

    last = items[-1]
    student.locator("summary").last.click()
    reasons = student.get_by_role("list", name="Reasons")
    expect(reasons).to_have_count(1)
    expect(reasons).to_contain_text(last["explanation"]["features"][0]["name"])
    student.get_by_role("button", name=f"Try an event with {last['id']}").click()
    page.get_by_role("group", name="New row of lines").get_by_label("quantity").fill("2")
    order = page.get_by_role("group", name="New row of orders").get_by_label("id", exact=True)
    rows = {
        "orders": [{"id": order.input_value(), "customer_id": ROW, "at": AT}],
        "lines": [
            {"order_id": order.input_value(), "product_id": last["id"], "quantity": 2, "at": AT}
        ],
    }
    press(page, "Score with these")
    assert expect_lists(assume={"upsert_rows": rows}) != items
    expect(student.locator(".before").first).to_be_visible()
    expect(page.locator("#chart .curve.assumed")).to_have_count(3)
    page.set_viewport_size({"width": 360, "height": 740})
    assert fits(page)
