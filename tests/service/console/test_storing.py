"""Store writes what is on screen, and nothing else."""

import shutil

from playwright.sync_api import expect

from support.console import (
    MARKUP,
    NODE,
    enter,
    expect_center,
    expect_fault,
    expect_scores,
    expect_stored,
    fits,
    press,
    version_of,
    visit,
)

FIRST_HOP = 24


def store(page, server):
    """Press Store, and return the node as the graph then has it, without its missing values."""
    with page.expect_response("**/changes"):
        page.locator("#store").click()
    expect(page.locator("#outcome")).to_contain_text("Stored")
    node = server.get(f"/v1/graph/nodes/{page.get_by_label('Node id').input_value()}")
    features = {name: value for name, value in node["features"].items() if value is not None}
    return node["id"], features, sorted(node["neighbors"])


def neighbors(server, id):
    return server.get(f"/v1/graph/nodes/{id}")["neighbors"]


def describe(page, server, id):
    visit(page, server)
    page.get_by_label("New node").check()
    enter(page, "Id", id)
    expect_center(page, id.strip())


def test_values_edited_after_scoring_are_the_ones_stored(page, writable):
    describe(page, writable, "scored")
    enter(page, "orders", "3")
    expect_scores(page, writable, {"id": "scored", "features": {"orders": 3}})
    page.get_by_label("Id", exact=True).fill("edited")
    page.get_by_label("orders").fill("30")
    page.get_by_label("Neighbours", exact=True).fill("acct-0100")
    assert store(page, writable) == ("edited", {"orders": 30}, ["acct-0100"])
    expect_scores(page, writable, "edited")
    assert writable.http.get("/v1/graph/nodes/scored").status_code == 404


def test_edge_goes_to_the_node_on_screen_and_never_to_the_one_before(page, writable):
    before = neighbors(writable, NODE)
    visit(page, writable)
    enter(page, "Other end of the edge", "acct-0101")
    expect(page.locator("line.assumed")).to_have_count(1)
    page.get_by_label("Node id").fill("acct-0102")  # and no Enter
    expect(page.locator("#store")).to_be_hidden()
    expected = sorted([*neighbors(writable, "acct-0102"), "acct-0103"])
    enter(page, "Other end of the edge", "acct-0103")
    expect_center(page, "acct-0102")
    expect(page.locator("#plan")).to_have_text('An edge from "acct-0102" to "acct-0103".')
    assert store(page, writable)[::2] == ("acct-0102", expected)

    enter(page, "Node id", "nobody")
    enter(page, "Other end of the edge", "acct-0104")
    expect_fault(page, "Node id", 'no node "nobody"')
    expect(page.locator("#store")).to_be_hidden()

    page.get_by_label("New node").check()
    page.get_by_label("Id", exact=True).fill("unscored")
    enter(page, "Other end of the edge", "acct-0104")
    expect_center(page, "unscored")
    assert store(page, writable) == ("unscored", {}, ["acct-0104"])
    assert neighbors(writable, NODE) == before


def test_new_node_is_never_merged_into_another(page, writable):
    visit(page, writable)
    stored = []
    for column in ("orders", "age_days"):
        page.get_by_label("New node").check()
        press(page, "Clear")
        enter(page, column, "7")
        expect_center(page, page.get_by_label("Id", exact=True).input_value())
        stored.append(store(page, writable))
    assert [features for _, features, _ in stored] == [{"orders": 7}, {"age_days": 7}]

    page.get_by_label("New node").check()
    enter(page, "Id", stored[0][0])
    expect_fault(page, "Id", "already has a node")
    enter(page, "Id", "overtaken")
    expect_center(page, "overtaken")
    version = writable.change(upsert_nodes=[{"id": "overtaken"}])
    page.locator("#store").click()
    expect_fault(page, "Id", "already has a node")
    assert writable.get("/v1/graph")["graph_version"] == version


def test_pasted_json_is_stored_only_by_way_of_the_form(page, writable):
    describe(page, writable, "pasted")
    page.get_by_text("Paste features as JSON").click()
    for text, fault in {
        '{"orders": 3, "ordrs": 4}': 'no column "ordrs"',
        '{"orders": "3"}': 'is a number, and cannot hold "3"',
        '{"orders": 1e999}': "is a number",
        '{"device": ["ios"]}': "takes one value",
        '{"device": {"os": "ios"}}': "is a category",
        "[1, 2]": "2 values, for 6 columns",
        "{'orders': 3}": "not JSON",
    }.items():
        page.get_by_label("Features as JSON").fill(text)
        press(page, "Fill the form")
        expect_fault(page, "Features as JSON", fault)
        expect(page.get_by_label("orders")).to_have_value("")
    page.get_by_label("Features as JSON").fill('{"orders": 3, "device": "ios ", "age_days": ""}')
    page.locator("#store").click()
    expect_fault(page, "Features as JSON", "not in the form yet")
    press(page, "Fill the form")
    assert store(page, writable) == ("pasted", {"orders": 3, "device": "ios"}, [])


def test_typed_ids_are_trimmed(page, writable):
    visit(page, writable)
    enter(page, "Node id", " acct-0105\t")
    expect_center(page, "acct-0105")
    describe(page, writable, " padded\u00a0")
    page.get_by_label("Neighbours", exact=True).fill(" acct-0105 \r\n\n\tacct-0106\nacct-0105")
    enter(page, "Other end of the edge", "acct-0107 ")
    expect(page.locator("#store")).to_have_text("Store node and 3 edges")
    assert store(page, writable) == ("padded", {}, ["acct-0105", "acct-0106", "acct-0107"])


def test_edge_can_be_tried_away_and_its_removal_stored(page, writable):
    id, (first, *_, last) = "acct-0110", (before := neighbors(writable, "acct-0110"))
    visit(page, writable, id)
    press(page, f"Remove the edge to {first}")
    page.get_by_label("Other end of the edge").fill(last)
    press(page, "Remove")
    expect(page.locator("line.removed")).to_have_count(2)
    expect(page.locator("line.spoke")).to_have_count(len(before) - 2)
    expect_scores(page, writable, id, assume={"remove_edges": [[id, first], [id, last]]})
    expect_scores(page, writable, id, ".before")
    assert neighbors(writable, id) == before
    press(page, f"Undo {first}")
    expect(page.locator("#store")).to_have_text("Store 1 removal")
    assert store(page, writable)[2] == sorted(before[:-1])


def test_empty_node_is_stored_only_on_purpose(page, writable):
    describe(page, writable, "empty")
    version = version_of(writable)
    page.locator("#store").click()
    expect(page.locator("#problem")).to_contain_text("no values and no edges")
    assert version_of(writable) == version
    press(page, "Store it empty")
    expect_stored(page, version + 1, 'A new node "empty" with no values.')
    assert neighbors(writable, "empty") == []


def test_new_node_keeps_its_values_and_edges_through_a_look_at_another_and_a_reload(page, writable):
    def expect_draft():
        expect_center(page, "drafted")
        expect(page.get_by_label("orders")).to_have_value("3")
        expect(page.locator("#tried .name")).to_have_text(["acct-0120"])

    describe(page, writable, "drafted")
    page.get_by_label("orders").fill("3")
    enter(page, "Other end of the edge", "acct-0120")
    page.get_by_role("button", name="acct-0120:").click()
    expect_center(page, "acct-0120")
    expect(page.locator("#store")).to_be_hidden()
    page.get_by_label("New node").check()
    press(page, "Score new node")
    expect_draft()
    page.go_back()
    expect_center(page, "acct-0120")
    page.go_back()
    expect_draft()
    page.reload()
    expect_draft()
    assert store(page, writable) == ("drafted", {"orders": 3}, ["acct-0120"])
    page.get_by_label("New node").check()
    expect(page.locator("#tried li")).to_have_count(0)


def test_edges_tried_on_a_stored_node_outlast_back_and_a_visit_to_the_report(page, writable):
    visit(page, writable, "acct-0121")
    enter(page, "Other end of the edge", "acct-0122")
    page.get_by_role("button", name="acct-0122:").click()
    expect_center(page, "acct-0122")
    page.go_back()
    expect(page.locator("line.assumed")).to_have_count(1)
    page.get_by_role("link", name="Report", exact=True).click()
    page.get_by_role("link", name="Console").click()
    expect_center(page, "acct-0121")
    expect(page.locator("line.assumed")).to_have_count(1)


def test_only_the_store_button_writes_and_any_id_is_text(page, folder, start_server):
    server = start_server(folder).ready()
    ids = [MARKUP, "a/b", ".", "..", "a?b#c&d=%2F+", "é😀", "__proto__", "w" * 512]
    label = "<script>alert(2)</script>"
    version = server.change(
        upsert_nodes=[{"id": id, "label": label, "features": {MARKUP: MARKUP}} for id in ids],
        add_edges=[[MARKUP, id] for id in ids] + [["..", f"acct-{n:04d}"] for n in range(99)],
        extend=True,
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
    expect_fault(page, "Other end of the edge", "already has an edge")
    enter(page, "Other end of the edge", "a/b")
    expect(page.locator("line.assumed")).to_have_count(1)
    expect(page.locator(".hop-1")).to_have_count(FIRST_HOP)
    assert server.get("/v1/graph")["graph_version"] == version

    with page.expect_request(
        lambda asked: '"min_graph_version"' in (asked.post_data or "")
    ) as read:
        page.get_by_role("button", name="Store 1 edge").click()
    assert read.value.post_data_json["min_graph_version"] == version + 1
    expect_stored(page, version + 1, 'An edge from ".." to "a/b".')
    assert ".." in server.get("/v1/graph/nodes/a%2Fb")["neighbors"]

    page.get_by_label("New node").check()
    page.get_by_label("Id", exact=True).fill("new-node")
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


def test_page_asks_in_sight_for_a_key_and_for_a_better_one_to_write(page, guarded):
    page.set_viewport_size({"width": 360, "height": 640})
    guarded.change(upsert_nodes=[{"id": "left"}, {"id": "right"}])
    page.goto(f"{guarded.url}/#node=left")
    for key, note in (("wrong", "needs its API key"), ("read-secret", "does not know that key")):
        expect(page.locator("#key-note")).to_contain_text(note)
        enter(page, "Key", key)
    expect_scores(page, guarded, "left")
    page.reload()
    expect_center(page, "left")
    enter(page, "Other end of the edge", "right")
    for dismissed in (True, False):
        page.locator("#store").click()
        expect(page.locator("#problem")).to_contain_text("can only read")
        expect(page.locator("#key-note")).to_contain_text("can only read")
        expect(page.locator("#key")).to_be_in_viewport(ratio=1)
        if dismissed:
            press(page, "Not now")
            expect(page.locator("#key")).to_have_count(0)
    enter(page, "Key", "write-secret")
    page.locator("#store").click()
    expect(page.locator("#outcome")).to_contain_text("Stored as graph version")
    assert guarded.get("/v1/graph/nodes/left")["neighbors"] == ["right"]


def test_text_is_scored_stored_and_shown_as_text(page, trained_on_text, tmp_path, start_server):
    server = start_server(shutil.copytree(trained_on_text, tmp_path / "model")).ready()
    visit(page, server, "p1")
    expect(page.get_by_text(MARKUP)).to_have_count(1)
    page.get_by_label("New node").check()
    page.get_by_label("Id", exact=True).fill("new")
    page.get_by_label("body").fill(text := f"足球比赛\n{MARKUP}")
    assert store(page, server) == ("new", {"body": text}, [])
    expect_scores(page, server, "new", models=["teacher", "context"])
    expect(page.locator("img[src=x]")).to_have_count(0)
