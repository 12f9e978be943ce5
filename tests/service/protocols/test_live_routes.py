from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from support.processes import fewhop

IDS = [f"acct-{number:04d}" for number in range(600)]


def test_write_is_seen_on_every_server_and_after_a_restart(trained, store_url, start_server):
    first, second = (start_server(trained, "--store", store_url) for _ in range(2))
    node = {"id": "n9", "features": {"orders": 3.5, "device": "watch"}}
    inline = first.ready().predict(node | {"neighbors": IDS[:2]})["predictions"]
    second.ready()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(second.predict, "n9", min_graph_version=1)
        change = {
            "upsert_nodes": [node | {"label": "fraud"}],
            "add_edges": [["n9", n] for n in IDS[:2]],
        }
        for server in (first, second):
            answer = server.post("/v1/graph/changes", change, **{"Idempotency-Key": "once"})
            assert answer == {"graph_version": 1}
        assert waiting.result()["predictions"] == first.predict("n9")["predictions"] == inline
    graph = first.get("/v1/graph")
    first.kill()
    again = start_server(trained, "--store", store_url, "--no-seed").ready()
    assert again.get("/v1/graph") == graph == second.get("/v1/graph")
    stored = again.get("/v1/graph/nodes/n9")
    assert (stored["label"], stored["degree"], sorted(stored["neighbors"])) == ("fraud", 2, IDS[:2])
    assert node["features"].items() <= stored["features"].items()
    assert (
        "n9," + inline[0]["label"] in fewhop("predict", trained, "n9", "--store", store_url).stdout
    )


def test_any_id_can_be_read_back_and_neighbours_come_in_pages(guarded):
    ids = [
        "a/b",
        "/",
        "a//b/",
        "../x",
        "a b",
        "a?b#c",
        "%2F",
        "é😀",
        "a\nb",
        "a",
        "<b>",
        "007",
        "7",
    ]
    guarded.change(upsert_nodes=[{"id": node} for node in ids], add_edges=[("a", n) for n in IDS])
    for node in ids:
        assert guarded.get(f"/v1/graph/nodes/{quote(node, safe='')}")["id"] == node
    assert guarded.get("/v1/graph/nodes/a/b")["id"] == "a/b"
    found, offset = [], 0
    while offset is not None:
        page = guarded.get("/v1/graph/nodes/a", offset=offset, limit=200)
        found, offset = found + page["neighbors"], page["next_offset"]
    assert sorted(found) == IDS


def test_version_that_never_comes_gets_503(service):
    response = service.http.post("/v1/predict", json={"nodes": [], "min_graph_version": 99})
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert response.json()["error"]["code"] == "version_not_reached"


def test_request_sees_one_version_throughout(folder, start_app):
    server = start_app(folder, compact_after=10)
    edges = [(IDS[0], node) for node in IDS[300:400]]
    nodes = [IDS[0], *[{"neighbors": IDS[:1]}] * 50, IDS[300]]

    def answer():
        reply = server.predict(*nodes)
        return reply["graph_version"], reply["predictions"]

    def flip(version):
        return server.change(**{"add_edges" if version % 2 else "remove_edges": edges})

    flip(1)
    expected = {1: answer()[1], flip(2) % 2: answer()[1]}
    assert expected[0] != expected[1]
    with ThreadPoolExecutor() as pool:
        writer, seen = pool.submit(lambda: list(map(flip, range(3, 100)))), set()
        while not writer.done():
            version, predictions = answer()
            assert predictions == expected[version % 2]
            seen.add(version)
        assert writer.result() == list(range(3, 100))
    assert len(seen) > 2


def test_sample_holds_only_ids_that_are_stored(folder, start_app):
    server = start_app(folder)
    assert len(set(server.get("/v1/graph/sample", limit=7)["ids"]) & set(IDS)) == 7
    server.change(upsert_nodes=[{"id": "new"}], remove_nodes=IDS[:5])
    assert sorted(server.get("/v1/graph/sample", limit=1000)["ids"]) == [*IDS[5:], "new"]
