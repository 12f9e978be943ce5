"""What `fewhop init` drafts of files: their ids, links and tasks."""

import tomllib
import uuid

import pytest
from typer.testing import CliRunner

from fewhop.cli.main import app
from fewhop.core import FewhopError
from fewhop.training import Dataset
from fewhop.training.data.dataset.draft.drafting import draft_graph
from support.drafts import customers, day, drafted, labels, orders, rows, shape
from support.shops import write


@pytest.mark.parametrize("name", ["f1", "bitcoin_otc", "imdb", "online_retail"])
def test_draft_of_public_tables_has_the_shape_of_their_own_file(data_dir, name):
    draft = draft_graph([data_dir / name], data_dir / name)
    graph, own = (
        tomllib.loads(draft.text),
        tomllib.loads((data_dir / name / "graph.toml").read_text()),
    )
    assert (shape(graph), draft.warnings) == (shape(own), [])
    assert all(key.endswith(".known_after") for key in draft.questions)
    for task, own_task in zip(graph["tasks"].values(), own["tasks"].values(), strict=False):
        keys = "table", "time", "label", "kind"
        assert list(map(task.get, keys)) == list(map(own_task.get, keys))
        assert task.get("known_after") == ("?" if "known_after" in own_task else None)


def test_draft_of_flights_finds_the_planes_and_leaves_two_times_open(data_dir):
    draft = draft_graph([data_dir / "flights"], data_dir / "flights")
    links = {"origin": "airports", "dest": "airports", "tailnum": "planes"}
    assert shape(tomllib.loads(draft.text)) == {
        "airports": ("faa", None, None),
        "planes": ("tailnum", None, None),
        "weather": (None, "observed_at", {"origin": "airports"}),
        "flights": ("flight_id", "?", links),
        "departures": (None, "departed_at", {"flight_id": "flights"}),
    }
    assert '"asked_at", "sched_dep"' in draft.questions["tables.flights.time"]
    assert '"departed_at"' in draft.questions["tasks.late.known_after"]


def test_draft_with_awkward_names_can_be_read_and_leaves_out_what_came_later(tmp_path):
    people = [
        {"E-Mail": f"c{n}@example.com", "dob": "1990-01-01", "joined": f"2024-{n % 12 + 1:02d}-01"}
        | {"closed": "2025-06-01" * (n % 2), 'churned "30"\n': n % 5 % 2}
        for n in range(60)
    ]
    sales = [
        {"order no.": f"o{n}", "who": f"c{n % 50}@example.com", "ts": 1_710_000_000 + 9_999 * n}
        | {"quantity": n % 7 + 1, "status_id": n % 4 + 1, "product_id": n % 30 + 1}
        for n in range(200)
    ]
    path = write(tmp_path, {"Kunden 2024": people, "orders": sales})
    text = draft_graph([tmp_path], tmp_path, "Churned 30").text
    path.write_text(text.replace('known_after = "?"', 'known_after = "30d"'))
    tables = tomllib.loads(text)["tables"]
    assert tables["orders"]["links"] == {"who": "Kunden 2024", "product_id": "products"}
    assert (tables["orders"]["time"], tables["orders"]["categories"]) == ("ts", ["status_id"])
    kunden = tables["Kunden 2024"]
    assert (kunden["id"], kunden["time"], kunden["ignore"]) == ("E-Mail", "joined", ["closed"])
    guessed = ("id ", "time ", "links", "label ", "categories")
    assert all("# guess" in line for line in text.splitlines() if line.startswith(guessed))
    assert Dataset.from_graph(path).snapshot.size[0] == 260


def test_numbers_are_ids_under_such_names_as_account_no(tmp_path):
    merchants = [{"merchant_no": 70 + n, "sector": "ab"[n % 2]} for n in range(30)]
    sales = [
        {"OrderNumber": 500 + n, "merchant_no": 70 + n % 30, "card_nr": n % 40, "number": n % 25}
        for n in range(90)
    ]
    assert shape(drafted(tmp_path, merchants=merchants, orders=sales)[0]) == {
        "merchants": ("merchant_no", None, None),
        "orders": ("OrderNumber", None, {"merchant_no": "merchants", "card_nr": "cards"}),
        "cards": (None, None, None),
    }


# Ids and links


@pytest.mark.parametrize("named", [40, 25])
def test_link_that_fits_only_as_ids_count_from_one_is_left_open(tmp_path, named):
    people = customers(customer_id=None, id=lambda n: n + 1)
    sales = orders(id=lambda n: n + 1, customer_id=None, user_id=lambda n: n % named + 1)[:38]
    graph, draft = drafted(tmp_path, customers=people, orders=sales)
    assert graph["tables"]["orders"]["links"] == {"user_id": "?"}
    assert '"customers"' in draft.questions["tables.orders.links.user_id"]
    with pytest.raises(FewhopError, match=r"tables\.orders\.links\.user_id"):
        Dataset.from_graph(tmp_path / "graph.toml")


@pytest.mark.parametrize("id_of", [lambda n: f"c{n}", lambda n: 1_000 + 37 * n])
def test_link_that_no_name_shows_is_drafted_only_if_one_table_fits(tmp_path, id_of):
    people = rows(40, id=id_of, age=lambda n: n % 9)
    sales = orders(customer_id=None, user_id=lambda n: id_of(n % 40))
    graph, _ = drafted(tmp_path, customers=people, orders=sales)
    assert graph["tables"]["orders"]["links"] == {"user_id": "customers"}
    graph, draft = drafted(tmp_path, sellers=people)
    assert graph["tables"]["orders"]["links"] == {"user_id": "?"}
    assert '"customers", "sellers"' in draft.questions["tables.orders.links.user_id"]


def test_name_says_which_table_but_a_count_is_no_link(tmp_path):
    people = customers(orders=lambda n: n + 1, total_orders=lambda n: n % 30 + 1)
    sales = orders(order_id=lambda n: n + 1, movie_id=lambda n: n % 30 + 1)
    films = rows(40, id=lambda n: n + 1, year=lambda n: 1990 + n % 5)
    graph, _ = drafted(tmp_path, dim_customers=people, orders=sales, movies=films)
    assert shape(graph) == {
        "dim_customers": ("customer_id", "joined_on", None),
        "movies": ("id", None, None),
        "orders": (
            "order_id",
            "ordered_at",
            {"customer_id": "dim_customers", "movie_id": "movies"},
        ),
    }


@pytest.mark.parametrize("id_of", [lambda n: f"N{n}AA", lambda n: 3 * n])
def test_link_is_found_though_some_of_its_ids_have_no_row(tmp_path, id_of):
    planes = rows(34, tailnum=id_of, seats=lambda n: 100 + n % 3)
    flights = rows(120, tailnum=lambda n: id_of(n % 40), miles=lambda n: n % 7)
    assert shape(drafted(tmp_path, planes=planes, flights=flights)[0]) == {
        "planes": ("tailnum", None, None),
        "flights": (None, None, {"tailnum": "planes"}),
    }


def test_repeated_row_does_not_cost_a_table_its_id(tmp_path):
    graph, _ = drafted(tmp_path, customers=[*customers(), customers()[3]], orders=orders())
    assert shape(graph)["customers"] == ("customer_id", "joined_on", None)


def test_measures_are_neither_codes_nor_ids(tmp_path):
    weather = rows(
        90, humid=lambda n: n + 0.25, valid=lambda n: n % 50, fluid_state=lambda n: n / 8
    )
    assert drafted(tmp_path, weather=weather)[0]["tables"] == {"weather": {"file": "weather.csv"}}


def test_long_id_is_no_time(tmp_path):
    people = rows(40, candidate_id=lambda n: 1_700_000_000 + 7 * n, age=lambda n: n % 9)
    assert shape(drafted(tmp_path, candidates=people)[0]) == {
        "candidates": ("candidate_id", None, None)
    }


# Headers


@pytest.mark.parametrize(
    "line",
    [
        lambda n: f"{n}|{day(n, 3)}|{n}.42",
        lambda n: f"c{n},Madrid,\\N" if n == 0 else f"c{n},Rome,{n}",
        lambda n: f"{uuid.UUID(int=n * 7**40)}\t{'ab'[n % 2]}{n}@example.com",
        lambda n: f"{'xyz'[n % 3]},{['north', 'south'][n % 2]},{'abcdefghij'[n % 10]}",
        lambda n: f"{n + 1};{n % 28 + 1} {['Jan', 'Feb'][n > 0]} 2025",
        lambda n: f"{n + 1},{n + 20 if n else 'unknown'},{day(n)}",
        lambda n: f"{n + 1},{n + 20 if n else 'guest'},{day(n)}",
        lambda n: f"{n + 1},{n + 20 if n else 'unknown'},{n}.5",
        lambda n: f"{'xyz'[n % 3] * (n + 1)},{1990 + n},{1995 + n}",
    ],
)
def test_file_without_a_header_is_refused(tmp_path, line):
    (tmp_path / "orders.csv").write_text("\n".join(map(line, range(30))))
    with pytest.raises(FewhopError, match=r"orders\.csv has no header"):
        draft_graph([tmp_path], tmp_path)


@pytest.mark.parametrize("header", ["id,2024,2025", "country,2023,2024", "name,q1,q2", "f0,f1,f2"])
def test_header_may_have_digits(tmp_path, header):
    lines = [header, *(f"{'abc'[n % 3]},{n + 10},{n}.5" for n in range(30))]
    (tmp_path / "sales.csv").write_text("\n".join(lines))
    assert draft_graph([tmp_path], tmp_path).tables == 1


# Tasks


@pytest.mark.parametrize("name", ["signup_at", "window_end", "updated_at", None])
def test_delay_of_a_label_is_never_guessed(tmp_path, name):
    others = {name: lambda n: day(n + 200 * (name != "signup_at"))} if name else {}
    weekly = labels(as_of=lambda n: day(50 + 14 * (n % 4)), **others)
    task = drafted(tmp_path, customers=customers(), labels=weekly)[0]["tasks"]["churn"]
    assert (task["time"], task["known_after"], task.get("known")) == ("as_of", "?", None)


def test_column_that_is_named_for_when_a_label_was_known_is_taken(tmp_path):
    reported = labels(reported_at=lambda n: day(2 * n + 22))
    graph, draft = drafted(tmp_path, customers=customers(), orders=orders(), labels=reported)
    assert (graph["tasks"]["churn"]["known"], draft.questions) == ("reported_at", {})
    assert Dataset.from_graph(tmp_path / "graph.toml").snapshot.size[0] == 160


@pytest.mark.parametrize("name", ["reported_at", "churned_at", "loaded_at"])
def test_time_of_the_outcome_is_not_taken_for_that_of_the_decision(tmp_path, name):
    late = labels(as_of=None, **{name: lambda n: day(n + 90)})
    assert drafted(tmp_path, customers=customers(), labels=late)[0]["tasks"]["churn"]["time"] == "?"


def test_label_of_a_table_without_an_id_asks_for_one(tmp_path):
    sales = orders(receipt=lambda n: 7 * n, returned=lambda n: n % 2)
    graph, draft = drafted(tmp_path, "returned", customers=customers(), orders=sales)
    assert (graph["tasks"]["returned"]["table"], graph["tables"]["orders"]["id"]) == ("orders", "?")
    assert '"receipt"' in draft.questions["tables.orders.id"]


def test_other_labels_do_not_become_a_table_when_one_is_named(tmp_path):
    graph, _ = drafted(tmp_path, "region", customers=customers(), labels=labels())
    assert (list(graph["tables"]), list(graph["tasks"])) == (["customers"], ["region", "churn"])
    with pytest.raises(FewhopError, match='no table has a column "fraud"'):
        draft_graph([tmp_path], tmp_path, "fraud")


def test_command_lists_what_is_left_and_the_answers_make_it_readable(tmp_path):
    sales = orders(shipped_at=lambda n: day(n + 5))
    write(tmp_path, {"customers": customers(), "orders": sales, "labels": labels()})
    out = tmp_path / "new.toml"
    result = CliRunner().invoke(app, ["init", str(tmp_path), "--out", str(out)])
    assert result.exit_code == 0
    left = dict(line.split(": ", 1) for line in result.stdout.splitlines() if line[:2] == "  ")
    assert list(left) == ["  tables.orders.time", "  tasks.churn.known_after"]
    assert '"ordered_at", "shipped_at"' in left["  tables.orders.time"]

    out.write_text(out.read_text().replace('"?"', '"ordered_at"', 1).replace('"?"', '"1d"'))
    table = Dataset.from_graph(out).snapshot.schema.tables["orders"]
    assert (table.time, list(table.features.fields)) == ("ordered_at", ["amount"])
