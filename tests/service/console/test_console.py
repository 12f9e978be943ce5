"""The console in headless Chromium, against real servers."""

import re

import pytest
from playwright.sync_api import expect

from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from support.apps import add_shouting_release
from support.console import (
    MARKUP,
    MODELS,
    NODE,
    OTHER,
    card,
    enter,
    expect_center,
    expect_fault,
    expect_scores,
    fits,
    press,
    rewrite,
    visit,
)


def under_a_prefix(page, server):
    def proxy(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace("/behind/a/proxy", "")))

    page.route(f"{server.url}/behind/a/proxy/**", proxy)
    return f"{server.url}/behind/a/proxy/"


def test_page_compares_the_models_on_a_random_node_under_a_prefix(page, service):
    prefix, asked = under_a_prefix(page, service), []
    page.on("request", lambda request: asked.append(request.url))
    policy = page.goto(prefix).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    expect(page.get_by_label("Node id")).to_have_value(re.compile("acct-"))
    expect_scores(page, service, node := page.get_by_label("Node id").input_value())
    agrees = service.post("/v1/compare", {"nodes": [node]})["agreement"]["genn"]
    expect(card(page, "genn")).to_contain_text("Agrees" if agrees else "Differs")
    expect(card(page, "genn")).to_contain_text(re.compile(r"\d× (faster|slower)|Same speed"))
    expect(card(page, "genn").get_by_role("term")).to_have_text(["encode", "network", "other"])
    why = service.predict(node, model="genn", explain=True)["predictions"][0]["explanation"]
    weights = {"Attention": why["attention"].values()}
    weights["Heaviest neighbours"] = [each["weight"] for each in why["neighbors"][:5]]
    for title, values in weights.items():
        shown = card(page, "genn").get_by_role("list", name=title).locator(".weight")
        expect(shown).to_have_text([f"{100 * value:.1f}%" for value in values])
    score = service.get("/v1/report")["models"]["genn"]["test"]
    expect(page.get_by_role("row", name="genn").first).to_contain_text(f"{100 * score:.1f}%")
    assert [url for url in asked if not url.startswith(prefix)] == []


def test_keyboard_alone_tries_an_edge_and_walks_the_graph_on_a_narrow_screen(page, service):
    def tab_to(control):
        for _ in range(30):
            page.keyboard.press("Tab")
            if control.evaluate("control => control === document.activeElement"):
                return
        pytest.fail("Tab does not reach it")

    page.set_viewport_size({"width": 360, "height": 640})
    page.emulate_media(color_scheme="dark")
    visit(page, service, OTHER)
    tab_to(page.get_by_label("Node id"))
    page.keyboard.type(f"{NODE}\n")
    expect_center(page, NODE)
    tab_to(page.get_by_label("Other end of the edge"))
    page.keyboard.type(f"{OTHER}\n")
    expect_scores(page, service, NODE, assume={"add_edges": [[NODE, OTHER]]})
    expect_scores(page, service, NODE, ".before")
    assert fits(page)

    tab_to(page.get_by_role("button", name=f"Undo {OTHER}"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Other end of the edge")).to_be_focused()
    expect(page.locator(".before, .assumed")).to_have_count(0)
    tab_to(dot := page.locator(".hop-1").first)
    neighbor = dot.text_content().partition(":")[0]
    assert neighbor in service.get(f"/v1/graph/nodes/{NODE}")["neighbors"]
    page.keyboard.press("Enter")
    expect_center(page, neighbor)
    expect(page.locator(".hop-0")).to_be_focused()
    page.go_back()
    expect_center(page, NODE)
    assert service.get("/v1/graph")["graph_version"] == 0


def test_slow_teacher_holds_up_no_student_and_late_replies_are_dropped(page, service):
    held, late = [], []
    page.route("**/teacher/predict", lambda route: held.append(route))
    visit(page, service, "acct-0001")
    for node in ("acct-0001", OTHER, NODE):
        enter(page, "Node id", node)
        expect_scores(page, service, node, models=["genn"])
        expect(card(page, "genn")).to_contain_text("median of 5")
    expect(card(page, "genn")).to_contain_text("Waiting for the teacher")

    assert len(held) == 1  # nothing piles up behind it
    with page.expect_request("**/teacher/predict") as following:
        held[0].continue_()
    assert following.value.post_data_json["nodes"] == [NODE]
    expect(card(page, "teacher")).to_contain_text("Working")
    page.unroute("**/teacher/predict")
    held[1].continue_()
    expect_scores(page, service, NODE)

    page.route("**/neighborhood", lambda r: r.continue_() if late else late.append(r))
    enter(page, "Node id", "acct-0001")
    enter(page, "Node id", OTHER)
    expect_center(page, OTHER)
    with page.expect_event("requestfinished", lambda request: request == late[0].request):
        late[0].continue_()
    expect_scores(page, service, OTHER)
    expect_center(page, OTHER)


def test_errors_lose_nothing(page, service):
    visit(page, service)
    enter(page, "Node id", MARKUP)
    expect_fault(page, "Node id", MARKUP)
    page.get_by_label("Node id").fill(NODE)
    enter(page, "Other end of the edge", "nobody")
    expect_fault(page, "Other end of the edge", 'no node "nobody"')
    expect_scores(page, service, NODE)

    busy = {"error": {"code": "overloaded", "message": "Too many requests wait."}}
    page.route("**/teacher/predict", lambda route: route.fulfill(status=503, json=busy))
    enter(page, "Other end of the edge", OTHER)
    expect(card(page, "teacher").get_by_role("alert")).to_have_text("Too many requests wait.")
    expect_scores(page, service, NODE, models=["genn"], assume={"add_edges": [[NODE, OTHER]]})

    page.get_by_label("New node").check()
    enter(page, "orders", "forty")
    expect_fault(page, "orders", '"orders" must be a number')
    page.route("**/v1/**", lambda route: route.abort())
    enter(page, "orders", "40")
    expect(page.locator("#problem")).to_contain_text("did not answer")


def test_either_model_may_be_served_alone(page, folder, start_server):
    servers = {model: start_server(folder, "--models", model) for model in MODELS}
    for model, server in servers.items():
        visit(page, server.ready())
        expect_scores(page, server, NODE, models=[model])
        expect(page.get_by_role("article")).to_have_count(1)
        expect(page.get_by_role("row", name="not loaded")).to_have_count(1)
    expect(card(page, "genn")).to_contain_text("No teacher is loaded")


def test_form_takes_thousands_of_columns_of_every_kind(page, service):
    def column(name, kind="number", categories=(), length=None):
        return {"name": name, "kind": kind, "categories": categories, "length": length}

    schema = [
        column("joined", "date"),
        column("place", "vector", length=3),
        column("tags", "set", ["new", MARKUP]),
        column("words", "set", [f"w{n}" for n in range(500)]),
        column("town", "category", [f"town {n}" for n in range(5000)]),
        *(column(f"x{n}") for n in range(2879)),
    ]
    rewrite(page, "**/v1/models?*", lambda release: release.update(schema=schema))
    visit(page, service)
    page.get_by_label("New node").check()
    assert page.locator("#columns input, #columns option").count() < 20
    page.get_by_text("Paste features as JSON").click()
    page.get_by_label("Features as JSON").fill('{"x1": 7, "x2000": 1}')
    page.get_by_role("button", name="Fill the form").click()
    typed = {
        "joined": "2024-02-29",
        "place": "[1, null, -2e3]",
        "words": "w1\nw7",
        "town": "town 9",
    }
    for name, text in typed.items():
        page.get_by_label(name).fill(text)
    page.get_by_label(MARKUP).check()
    page.get_by_label("Previous columns").click()
    page.get_by_label("x2878").fill("0")
    press(page, "Score new node")
    expect_fault(page, "x1", "Only the API can add a column")  # the graph lacks them all

    def extending(route):
        body = route.request.post_data_json
        body["assume"]["extend"] = True
        route.continue_(post_data=body)

    page.route("**/neighborhood", extending)
    page.get_by_label("Find a column").fill("x2000")
    expect(page.get_by_label("x2000")).to_have_value("1")
    with page.expect_request("**/genn/predict") as sent:
        enter(page, "x2000", "")
    assert sent.value.post_data_json["nodes"][0]["features"] == typed | {
        "place": [1, None, -2000],
        "words": ["w1", "w7"],
        "tags": [MARKUP],
        "x1": 7,
        "x2878": 0,
    }

    page.get_by_label("x2000").fill("9" * 40)
    page.get_by_label("Find a column").fill("town")
    press(page, "Score new node")
    expect_fault(page, "x2000", "finite number")  # on a page of its own


def test_several_labels_are_compared_as_sets(page, service):
    scores = {MARKUP: 0.9, "__proto__": 0.8, "7": 0.6}

    def several(reply):
        labels = list(scores)[::-1] if reply["model"] == "teacher" else [MARKUP]
        reply["predictions"] = [{"id": NODE, "labels": labels, "confidence": 0.6, "scores": scores}]

    rewrite(page, "**/v1/models?*", lambda r: r.update(multilabel=True, classes=list(scores)))
    rewrite(page, "**/predict", several)
    visit(page, service)
    expect(card(page, "teacher").locator(".verdict strong")).to_have_text(list(scores)[::-1])
    expect(card(page, "genn").locator(".now")).to_have_text(["90.0%", "80.0%", "60.0%"])
    expect(card(page, "genn")).to_contain_text("Differs on 2 labels")


def test_each_refusal_marks_its_field_in_the_forms_own_words(page, service):
    visit(page, service)
    enter(page, "Node id", "w" * 513)
    expect_fault(page, "Node id", "1 to 512 characters")
    enter(page, "Other end of the edge", OTHER)  # which is not the one at fault
    expect_fault(page, "Node id", "1 to 512 characters")
    page.get_by_label("Node id").fill(NODE)
    neighbor = service.get(f"/v1/graph/nodes/{NODE}")["neighbors"][0]
    for id, text in {
        NODE: "to itself",
        neighbor: "already has an edge",
        " ": "Give the id",
    }.items():
        enter(page, "Other end of the edge", id)
        expect_fault(page, "Other end of the edge", text)
    page.get_by_label("Other end of the edge").fill(OTHER)
    press(page, "Remove")
    expect_fault(page, "Other end of the edge", f'has no edge to "{OTHER}"')
    expect(page.locator("#tried li")).to_have_count(0)

    page.get_by_label("New node").check()
    for label, typed, text, mended in [
        ("Neighbours", f"{NODE}\nno.body", 'no node "no.body". Check its spelling.', NODE),
        ("refund_rate", "0x10", '"refund_rate" must be a number', "0.5"),
        ("Id", " ", "Give the node’s id", "fresh"),
        ("Id", "w" * 513, "1 to 512 characters", "fresh"),
    ]:
        page.get_by_label(label, exact=True).fill(typed)
        press(page, "Score new node")
        expect_fault(page, label, text)
        page.get_by_label(label, exact=True).fill(mended)
        expect(page.locator("[aria-invalid]")).to_have_count(0)
    box = page.get_by_label("Neighbours", exact=True)  # `fill` takes seconds over so many lines
    box.evaluate("box => box.value = [...Array(1001).keys()].join('\\n')")
    box.dispatch_event("input")
    press(page, "Score new node")
    expect_fault(page, "Neighbours", "more neighbours than")


def test_answers_name_their_node_and_are_marked_once_the_form_leaves_it(page, service):
    def expect_stale(stale):
        expect(page.get_by_text("Out of date")).to_be_visible(visible=stale)
        expect(page.locator("#answers")).to_have_css("opacity", "0.4" if stale else "1")

    visit(page, service)
    expect(page.get_by_role("region", name=NODE, exact=True).get_by_role("article")).to_have_count(
        2
    )
    for id, stale in ((OTHER, True), (f" {NODE}\t", False), ("nobody", True)):
        page.get_by_label("Node id").fill(id)
        expect_stale(stale)
    page.get_by_label("New node").check()
    page.get_by_label("Id", exact=True).fill("fresh")
    enter(page, "orders", "3")
    expect(page.locator("#asked")).to_have_text("freshnot stored")
    expect_stale(False)
    page.get_by_label("orders").fill("300")
    expect_stale(True)
    press(page, "Score again")
    expect_scores(page, service, {"id": "fresh", "features": {"orders": 300}})
    expect_stale(False)


def test_sign_shows_while_the_service_is_waited_for(page, service):
    visit(page, service)
    expect(sign := page.get_by_role("progressbar")).to_be_hidden()
    held = []
    page.route("**/neighborhood", lambda route: held.append(route))
    enter(page, "Node id", OTHER)
    expect(sign).to_be_visible()
    held[0].continue_()
    expect_scores(page, service, OTHER)
    expect(sign).to_be_hidden()


def test_open_page_follows_a_promotion_and_notices_a_write(page, folder, start_server):
    add_shouting_release(catalog := Catalog(ModelFolder.at(folder), None))
    visit(page, server := start_server(folder).ready())
    enter(page, "Other end of the edge", OTHER)
    expect_scores(page, server, NODE, ".before")
    catalog.promote(2, by_hand=True)
    expect(page.get_by_role("article").locator("h3")).to_have_text(["loud", "teacher"])
    expect_scores(page, server, NODE, models=["loud"], assume={"add_edges": [[NODE, OTHER]]})
    expect(page.locator("#facts")).to_contain_text("release 2")
    expect(card(page, "teacher")).to_contain_text("GENUINE")
    expect(page.locator("main")).not_to_contain_text("genn")

    server.change(upsert_nodes=[{"id": NODE, "features": {"orders": 500}}])
    expect(page.locator("#caveat")).to_contain_text("Scored at graph version 0")
    press(page, "Score again")
    expect(page.locator("#features")).to_contain_text("orders500")
    expect(page.locator("#caveat")).to_be_empty()


def test_default_student_comes_first_and_its_answer_stays_in_sight_on_a_phone(page, service):
    def expect_in_sight(node, **options):
        answer = service.predict(node, **options)["predictions"][0]
        brief = page.locator("#brief")
        expect(brief).to_have_text(f"genn: {answer['label']} {answer['confidence']:.1%}")
        expect(brief).to_be_in_viewport(ratio=1)
        assert fits(page)

    page.set_viewport_size({"width": 360, "height": 640})
    visit(page, service)
    expect(first := page.get_by_role("article").first).to_have_accessible_name("genn")
    expect(first.locator(".verdict")).to_be_in_viewport(ratio=1)
    expect_in_sight(NODE)
    enter(page, "Other end of the edge", OTHER)
    expect_in_sight(NODE, assume={"add_edges": [[NODE, OTHER]]})
    page.get_by_label("New node").check()
    page.get_by_label("Id", exact=True).fill("fresh")
    enter(page, "orders", "3")
    expect_in_sight({"id": "fresh", "features": {"orders": 3}})


def test_one_key_opens_the_console_the_report_and_the_api_docs_offline(page, guarded):
    page.goto(under_a_prefix(page, guarded))
    enter(page, "Key", "read-secret")
    page.get_by_role("link", name="API docs").click()
    page.locator(".opblock-summary", has_text="/v1/graph/sample").click()
    press(page, "Try it out")
    with page.expect_response("**/proxy/v1/graph/sample?limit=100") as tried:
        press(page, "Execute")
    assert tried.value.status == 200
    page.get_by_role("link", name="Report", exact=True).click()
    expect(page.frame_locator("iframe").locator("svg").first).to_be_visible()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("genn")


def test_report_follows_the_colour_scheme_and_says_why_the_default_was_chosen(page, server):
    reason = server.get("/v1/report")["default_reason"]
    page.goto(server.url)
    expect(page.locator("#report")).to_contain_text(reason)
    page.get_by_role("link", name="Report", exact=True).click()
    report = page.frame_locator("iframe").locator("body")
    expect(report).to_contain_text(reason)
    channels = {"dark": r"\d{3}", "light": r"\d{1,2}"}  # of light text, and of dark text
    for scheme, channel in channels.items():
        page.emulate_media(color_scheme=scheme)
        for body in (page.locator("body"), report):
            expect(body).to_have_css("color", re.compile(rf"^rgb\({channel}, {channel},"))


def test_api_docs_ask_for_the_key_themselves(page, guarded):
    page.goto(f"{guarded.url}/docs")
    enter(page, "Key", "read-secret")
    expect(page.get_by_text("/v1/graph/sample")).to_be_visible()
