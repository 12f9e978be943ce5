"""The console in headless Chromium, against real servers."""

import os
import re
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from fewhop.service.console.routes import FIRST_HOP, SECOND_HOP

NODE, OTHER = "acct-0042", "acct-0077"
MODELS = "teacher", "genn"
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)  # it only keeps a failing test from hanging


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A page that fails the test if a script raises, or anything goes against the policy."""
    page, faults = browser.new_page(reduced_motion="reduce"), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda m: "Failed to load resource" in m.text or faults.append(m.text))
    yield page
    page.unroute_all(behavior="ignoreErrors")
    page.close()
    assert not faults


def visit(page, server, node=NODE):
    page.goto(f"{server.url}/#{urlencode({'node': node})}")
    expect_center(page, node)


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


def test_page_compares_the_models_on_a_random_node_under_a_prefix(page, service):
    prefix, asked = f"{service.url}/behind/a/proxy/", []
    page.on("request", lambda request: asked.append(request.url))

    def proxy(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace("/behind/a/proxy", "")))

    page.route(f"{prefix}**", proxy)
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
    expect_scores(page, service, NODE)

    page.route("**/neighborhood", lambda r: r.continue_() if late else late.append(r))
    enter(page, "Node id", "acct-0001")
    enter(page, "Node id", OTHER)
    expect_center(page, OTHER)
    with page.expect_event("requestfinished", lambda request: request == late[0].request):
        late[0].continue_()
    expect_scores(page, service, OTHER)
    expect_center(page, OTHER)


def test_errors_are_shown_in_the_services_words_and_lose_nothing(page, service):
    visit(page, service)
    enter(page, "Node id", MARKUP)
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    enter(page, "Other end of the edge", "nobody")
    expect(page.locator("#link-error")).to_contain_text('"nobody"')
    expect_scores(page, service, NODE)

    busy = {"error": {"code": "overloaded", "message": "Too many requests wait."}}
    page.route("**/teacher/predict", lambda route: route.fulfill(status=503, json=busy))
    enter(page, "Other end of the edge", OTHER)
    expect(card(page, "teacher").get_by_role("alert")).to_have_text("Too many requests wait.")
    expect_scores(page, service, NODE, models=["genn"], assume={"add_edges": [[NODE, OTHER]]})

    page.get_by_label("New node").check()
    enter(page, "orders", "forty")
    expect(page.locator("#describe-error")).to_contain_text('"orders" must be a number')
    page.route("**/v1/**", lambda route: route.abort())
    enter(page, "orders", "40")
    expect(page.locator("#describe-error")).to_contain_text("did not answer")


def test_only_the_store_button_writes_and_any_id_is_text(page, folder, start_server):
    server = start_server(folder).ready()
    ids = [MARKUP, "a/b", ".", "..", "a?b#c&d=%2F+", " é😀", "__proto__", "w" * 512]
    label = "<script>alert(2)</script>"
    version = server.change(
        upsert_nodes=[{"id": id, "label": label, "features": {MARKUP: MARKUP}} for id in ids],
        add_edges=[[MARKUP, id] for id in ids] + [["..", f"acct-{n:04d}"] for n in range(99)],
    )
    page.set_viewport_size({"width": 360, "height": 640})
    visit(page, server, "a?b#c&d=%2F+")
    for id in ids:
        enter(page, "Node id", id)
        expect_center(page, id)
        expect_scores(page, server, id, models=["genn"])
        expect(page.locator("#features")).to_contain_text(label)
        expect(page.locator("#legend")).to_contain_text(label)
        assert fits(page)
    assert page.locator("main img, main script").count() == 0

    enter(page, "Node id", "..")
    expect(page.locator("#caption")).to_contain_text(f"Only {FIRST_HOP} of its 100 neighbours")
    enter(page, "Other end of the edge", MARKUP)
    expect(page.locator("#tried")).to_contain_text("already there")
    enter(page, "Other end of the edge", "a/b")
    expect(page.locator("line.assumed")).to_have_count(1)
    expect(page.locator(".hop-1")).to_have_count(FIRST_HOP)
    assert server.get("/v1/graph")["graph_version"] == version

    def lose_reply(route):
        route.fetch()
        route.abort()

    page.route("**/changes", lose_reply, times=1)
    page.get_by_role("button", name="Store 1 edge").click()
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    with page.expect_request("**/neighborhood") as read:
        page.get_by_role("button", name="Store 1 edge").click()
    assert read.value.post_data_json["min_graph_version"] == version + 1  # so it was stored once
    expect(page.locator("#store-note")).to_have_text(f"Stored as graph version {version + 1}.")
    assert ".." in server.get("/v1/graph/nodes/a%2Fb")["neighbors"]

    page.get_by_label("New node").check()
    page.get_by_label("device").select_option("ios")
    page.get_by_label("email_verified").select_option("false")
    page.get_by_label("Neighbours", exact=True).fill(f"{NODE}\na/b\n")
    enter(page, "orders", "3")
    features = {"device": "ios", "email_verified": False, "orders": 3}
    node = {"id": "new-node", "features": features, "neighbors": [NODE, "a/b"]}
    expect_scores(page, server, node)
    page.get_by_role("button", name="Store node and 2 edges").click()
    expect(page.get_by_label("Node id")).to_have_value("new-node")
    stored = server.get("/v1/graph/nodes/new-node")
    assert features.items() <= stored["features"].items()
    assert sorted(stored["neighbors"]) == sorted(node["neighbors"])


def test_page_asks_for_a_key_and_for_a_better_one_to_write(page, guarded):
    guarded.change(upsert_nodes=[{"id": "left"}, {"id": "right"}])
    page.goto(f"{guarded.url}/#node=left")
    for key, note in (("wrong", "needs its API key"), ("read-secret", "does not know that key")):
        expect(page.locator("#key-note")).to_contain_text(note)
        enter(page, "Key", key)
    expect_scores(page, guarded, "left")
    page.reload()
    expect_center(page, "left")
    enter(page, "Other end of the edge", "right")
    page.locator("#store").click()
    expect(page.locator("#key-note")).to_contain_text("can only read")
    enter(page, "Key", "write-secret")
    page.locator("#store").click()
    expect(page.locator("#store-note")).to_contain_text("Stored as graph version")
    assert guarded.get("/v1/graph/nodes/left")["neighbors"] == ["right"]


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
    rewrite(page, "**/v1/models", lambda release: release.update(schema=schema))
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
    expect(card(page, "genn").locator(".warning").first).to_be_visible()  # this release has none


def test_several_labels_are_compared_as_sets(page, service):
    scores = {MARKUP: 0.9, "__proto__": 0.8, "7": 0.6}

    def several(reply):
        labels = list(scores)[::-1] if reply["model"] == "teacher" else [MARKUP]
        reply["predictions"] = [{"id": NODE, "labels": labels, "confidence": 0.6, "scores": scores}]

    rewrite(page, "**/v1/models", lambda r: r.update(multilabel=True, classes=list(scores)))
    rewrite(page, "**/predict", several)
    visit(page, service)
    expect(card(page, "teacher").locator(".verdict strong")).to_have_text(list(scores)[::-1])
    expect(card(page, "genn").locator(".now")).to_have_text(["90.0%", "80.0%", "60.0%"])
    expect(card(page, "genn")).to_contain_text("Differs on 2 labels")


def test_drawn_neighborhood_is_a_part_of_the_graph(service):
    def neighbors(id):
        return {*service.get(f"/v1/graph/nodes/{id}", limit=1000)["neighbors"]}

    around = service.post("/v1/console/neighborhood", {"nodes": [NODE]})
    ids = [dot["id"] for dot in around["nodes"]]
    real, first = list(map(neighbors, ids)), min(len(neighbors(NODE)), FIRST_HOP)
    assert len(ids) == len(set(ids)) <= 1 + FIRST_HOP + SECOND_HOP
    assert [dot["degree"] for dot in around["nodes"]] == list(map(len, real))
    assert all(dot["id"] in real[dot["parent"]] for dot in around["nodes"][1:])
    assert around["edges"] == [
        [a, b] for a in range(1 + first) for b in range(a + 1, len(ids)) if ids[b] in real[a]
    ]
    assert real[0].isdisjoint(dot["id"] for dot in around["strangers"])


@pytest.mark.parametrize("nodes", [[], [NODE, OTHER], [{"id": NODE}]])
def test_neighborhood_takes_one_id(service, nodes):
    assert service.http.post("/v1/console/neighborhood", json={"nodes": nodes}).status_code == 422


@pytest.mark.parametrize("name", ["missing.js", "..%2Fapp.py", "%2e%2e"])
def test_only_the_consoles_own_files_are_served(service, name):
    assert service.http.get(f"/console/{name}").status_code == 404
