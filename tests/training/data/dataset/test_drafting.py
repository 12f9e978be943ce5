"""fewhop init"""

import tomllib

import pytest

from fewhop.training import Dataset
from fewhop.training.data.dataset.draft.drafting import draft_graph
from support.shops import write


def shape(graph):
    tables = {
        name: (each.get("id"), each.get("time"), each.get("links"), each.get("file") is None)
        for name, each in graph["tables"].items()
    }
    keys = "table", "id", "time", "label", "known_after", "kind"
    return tables, [[task.get(key) for key in keys] for task in graph["tasks"].values()]


@pytest.mark.parametrize("name", ["f1", "bitcoin_otc", "imdb"])
def test_draft_of_public_tables_has_the_shape_of_their_own_file(data_dir, name):
    draft = draft_graph([data_dir / name], data_dir / name)
    own = tomllib.loads((data_dir / name / "graph.toml").read_text())
    assert (shape(tomllib.loads(draft.text)), draft.warnings) == (shape(own), [])


def test_draft_with_awkward_names_can_be_read_and_leaves_out_what_came_later(tmp_path):
    customers = [
        {"E-Mail": f"c{n}@example.com", "dob": "1990-01-01", "joined": f"2024-{n % 12 + 1:02d}-01"}
        | {"closed": "2025-06-01" * (n % 2), 'churned "30"\n': n % 3 % 2}
        for n in range(60)
    ]
    orders = [
        {"order no.": f"o{n}", "who": f"c{n % 50}@example.com", "ts": 1_720_000_000 + 9_999 * n}
        | {"quantity": n % 7 + 1, "status_id": n % 4 + 1, "product_id": n % 30 + 1}
        for n in range(200)
    ]
    path = write(tmp_path, {"Kunden 2024": customers, "orders": orders})
    path.write_text(text := draft_graph([tmp_path], tmp_path, "Churned 30").text)
    drafted = tomllib.loads(text)["tables"]
    assert drafted["orders"]["links"] == {"who": "Kunden 2024", "product_id": "products"}
    assert (drafted["orders"]["time"], drafted["orders"]["categories"]) == ("ts", ["status_id"])
    kunden = drafted["Kunden 2024"]
    assert (kunden["id"], kunden["time"], kunden["ignore"]) == ("E-Mail", "joined", ["closed"])
    guessed = ("id ", "time ", "links", "label ", "known", "categories")
    assert all("# guess" in line for line in text.splitlines() if line.startswith(guessed))
    assert Dataset.from_graph(path).snapshot.size[0] == 260


def test_numbers_are_ids_under_such_names_as_account_no(tmp_path):
    merchants = [{"merchant_no": 70 + n, "sector": "ab"[n % 2]} for n in range(30)]
    orders = [
        {"OrderNumber": 500 + n, "merchant_no": 70 + n % 30, "card_nr": n % 40, "number": n % 25}
        for n in range(90)
    ]
    write(tmp_path, {"merchants": merchants, "orders": orders})
    assert shape(tomllib.loads(draft_graph([tmp_path], tmp_path).text) | {"tasks": {}})[0] == {
        "merchants": ("merchant_no", None, None, False),
        "orders": ("OrderNumber", None, {"merchant_no": "merchants", "card_nr": "cards"}, False),
        "cards": (None, None, None, True),
    }
