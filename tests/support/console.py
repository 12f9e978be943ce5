"""Drives the console as a person would."""

import re
from urllib.parse import urlencode

from playwright.sync_api import expect

NODE, OTHER = "acct-0042", "acct-0077"
MODELS = "teacher", "genn"
ROW_MODELS, AT = ("history", "teacher"), "2025-12-30 12:00:00"
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)  # it only keeps a failing test from hanging


def visit(page, server, node=NODE):
    page.goto(f"{server.url}/#{urlencode({'node': node})}")
    expect_center(page, node)


def visit_row(page, server, **address):
    page.goto(f"{server.url}/#{urlencode(address)}")
    expect_row(page, address["node"])


def expect_row(page, id):
    expect(page.locator("#asked .name")).to_have_text(id)


def version_of(server):
    return server.get("/v1/graph")["graph_version"]


def expect_stored(page, version, *lines):
    outcome = page.locator("#outcome")
    expect(outcome.locator("p")).to_have_text(f"Stored as graph version {version}:")
    if lines:
        expect(outcome.get_by_role("listitem")).to_have_text(lines)


def lose_reply(route):
    route.fetch()
    route.abort()


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def card(page, model):
    return page.get_by_role("article", name=model)


def expect_center(page, node):
    expect(page.locator(".hop-0 title")).to_have_text(re.compile(f"^{re.escape(node)}: "))


def expect_scores(page, server, node, part=".now", models=MODELS, **options):
    """The page shows what the API gives when it is asked directly."""
    for model in models:
        scores = server.predict(node, model=model, **options)["predictions"][0]["scores"]
        figures = [f"{100 * scores[label]:.1f}%" for label in sorted(scores)]
        expect(card(page, model).locator(part)).to_have_text(
            [re.compile(f"^{figure}") for figure in figures]
        )


def rewrite(page, pattern, edit):
    def answer(route):
        body = route.fetch().json()
        edit(body)
        route.fulfill(json=body)

    page.route(pattern, answer)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_fault(page, label, text):
    """That control alone is marked, and has the focus and the message."""
    control = page.get_by_label(label, exact=True)
    expect(control).to_have_accessible_description(re.compile(re.escape(text)))
    expect(control).to_have_attribute("aria-invalid", "true")
    expect(control).to_be_focused()
    expect(page.locator("[aria-invalid]")).to_have_count(1)
    assert not re.search(
        r"upsert|_edges|assume|nodes\[|skip_|extend", page.locator("#problem").inner_text()
    )
