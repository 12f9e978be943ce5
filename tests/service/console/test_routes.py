import pytest

from support.console import (
    NODE,
    OTHER,
)

FIRST_HOP = 24
SECOND_HOP = 72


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


@pytest.mark.parametrize(
    "name", ["missing.js", "..%2Fapp.py", "%2e%2e", "base", "base/..%2F..%2Fpages.py"]
)
def test_only_the_consoles_own_files_are_served(service, name):
    assert service.http.get(f"/console/{name}").status_code == 404
