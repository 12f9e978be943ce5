from playwright.sync_api import expect

from support.console import card, visit

NODE = "shop-0042"


def test_page_shows_values_and_how_an_edge_moves_them(page, numbers_folder, start_server):
    server = start_server(numbers_folder).ready()
    visit(page, server, NODE)
    for model in ("context", "teacher"):
        (found,) = server.predict(NODE, model=model)["predictions"]
        low, high = found["interval"]
        expect(card(page, model).locator(".verdict")).to_have_text(f"{found['value']:.4g}")
        expect(card(page, model).locator(".now")).to_have_text(f"{low:.4g} to {high:.4g}")
    agrees = server.post("/v1/compare", {"nodes": [NODE]})["agreement"]["context"]
    expect(card(page, "context")).to_contain_text("Agrees" if agrees else "Differs")
    coverage = server.get("/v1/report")["models"]["context"]["coverage"]
    expect(page.get_by_role("row", name="context")).to_contain_text(f"{coverage:.1%}")
    page.locator("#strangers button").last.click()
    expect(card(page, "context").locator(".was")).to_be_visible()
