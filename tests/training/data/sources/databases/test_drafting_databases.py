"""What `fewhop init` drafts of a database."""

import sqlite3
import tomllib
from contextlib import closing

import duckdb
import pytest
from typer.testing import CliRunner

from fewhop.cli.main import app
from fewhop.core import FewhopError
from fewhop.training import Dataset
from fewhop.training.data.dataset.dataset import dataset_of_each_task
from fewhop.training.data.dataset.draft.drafting import draft_graph
from support.drafts import day, shape
from support.postgres import PASSWORD

PEOPLE = ", ".join(f"({n}, '{day(n, 9)}', {n % 2})" for n in range(1, 31))
SALES = ", ".join(f"({n}, {n % 30 + 1}, {n % 29 + 1}, '{day(n + 1, 9)}')" for n in range(1, 61))
SHOP = f"""
CREATE TABLE people (n INTEGER PRIMARY KEY, joined TIMESTAMP, churned INTEGER);
CREATE TABLE staff (id INTEGER PRIMARY KEY);
CREATE TABLE sales (
    k INTEGER PRIMARY KEY, staff_id INTEGER REFERENCES people (n), people_id INTEGER, paid TIMESTAMP
);
CREATE VIEW totals AS SELECT people_id, count(*) AS bought FROM sales GROUP BY 1;
INSERT INTO people VALUES {PEOPLE};
INSERT INTO staff SELECT n FROM people;
INSERT INTO sales VALUES {SALES};
"""
SHAPE = {
    "people": ("n", "joined", None),
    "staff": ("id", None, None),
    # The first is declared against what its name says, and the second is guessed.
    "sales": ("k", "paid", {"staff_id": "people", "people_id": "people"}),
}


def in_sqlite(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    return path


def in_duckdb(path, script):
    with duckdb.connect(path) as db:
        db.execute(script)
    return path


@pytest.mark.parametrize("create", [in_sqlite, in_duckdb])
def test_draft_has_the_declared_keys_and_can_be_read(tmp_path, create):
    (folder := tmp_path / "graph").mkdir()
    draft = draft_graph([create(tmp_path / "shop.db", SHOP)], folder, "churned")
    graph = tomllib.loads(draft.text)
    assert (graph["database"], shape(graph)) == ("../shop.db", SHAPE)
    assert list(draft.questions) == ["tasks.churned.known_after"]
    assert "Left out the views totals" in draft.warnings[0]
    (folder / "graph.toml").write_text(draft.text.replace('"?"', '"0s"'))
    assert Dataset.from_graph(folder / "graph.toml").snapshot.size[0] == 120


def test_draft_of_postgres_holds_no_password_and_is_read_with_one(postgres, tmp_path, monkeypatch):
    postgres.execute(SHOP)
    out = tmp_path / "graph.toml"
    result = CliRunner().invoke(app, ["init", postgres.url, "--label=churned", f"--out={out}"])
    graph = tomllib.loads(out.read_text())
    assert (graph["database"], shape(graph)) == (postgres.url.replace(f":{PASSWORD}", ""), SHAPE)
    assert PASSWORD not in out.read_text() + result.output

    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    out.write_text(out.read_text().replace('"?"', '"0s"'))
    assert Dataset.from_graph(out).snapshot.size[0] == 120
    with pytest.raises(FewhopError, match="password") as error:
        draft_graph([postgres.url.replace(PASSWORD, "hunter2")], tmp_path)
    assert "hunter2" not in str(error.value)


def test_draft_of_chinook(data_dir):
    draft = draft_graph([data_dir / "chinook/chinook.sqlite"], data_dir / "chinook")

    def to(*names):
        return {f"{name}Id": name for name in names}

    assert shape(tomllib.loads(draft.text)) == {
        "Album": ("AlbumId", "?", to("Artist")),
        "Artist": ("ArtistId", None, None),
        "Customer": ("CustomerId", "?", {"SupportRepId": "Employee"}),
        "Employee": ("EmployeeId", "HireDate", {"ReportsTo": "Employee"}),
        "Genre": ("GenreId", None, None),
        "Invoice": ("InvoiceId", "InvoiceDate", to("Customer")),
        "InvoiceLine": ("InvoiceLineId", "InvoiceId", to("Invoice", "Track")),
        "MediaType": ("MediaTypeId", None, None),
        "Playlist": ("PlaylistId", None, None),
        "PlaylistTrack": (["PlaylistId", "TrackId"], "?", to("Playlist", "Track")),
        "Track": ("TrackId", "?", to("Album", "Genre", "MediaType")),
    }


def test_draft_of_chinook_is_read_back(data_dir, tmp_path):
    text = draft_graph([data_dir / "chinook/chinook.sqlite"], tmp_path).text
    (tmp_path / "graph.toml").write_text(text.replace('"?"', "false"))
    (dataset,) = dataset_of_each_task(tmp_path / "graph.toml")
    invoices, lines, listed = map(
        dataset.snapshot.table, ("Invoice", "InvoiceLine", "PlaylistTrack")
    )
    assert (len(lines), len(listed)) == (2_240, 8_715)
    assert lines.times.tolist() == invoices.times[lines.links("InvoiceId")].tolist()


def test_keys_of_several_columns_or_of_another_than_the_primary_one(tmp_path):
    script = """
    CREATE TABLE items (id INTEGER PRIMARY KEY, sku TEXT UNIQUE);
    CREATE TABLE lines (
        bill INT, line INT, sku TEXT REFERENCES items (sku), PRIMARY KEY (bill, line)
    );
    CREATE TABLE returns (bill INT, item_id INT, FOREIGN KEY (bill, item_id) REFERENCES lines);
    CREATE TABLE empty (id INTEGER PRIMARY KEY, sku TEXT REFERENCES items (sku), at TIMESTAMP);
    INSERT INTO items VALUES (1, 'a'), (2, 'b');
    INSERT INTO lines VALUES (1, 1, 'a'), (1, 2, 'b');
    INSERT INTO returns VALUES (1, 2);
    """
    draft = draft_graph([in_sqlite(tmp_path / "shop.db", script)], tmp_path)
    assert shape(tomllib.loads(draft.text)) == {
        "items": ("sku", None, None),
        "lines": (["bill", "line"], None, {"sku": "items"}),
        "returns": (None, None, None),
        "empty": ("id", None, {"sku": "items"}),
    }
    assert "its foreign key (bill, item_id) is not drafted" in draft.warnings[0]


def test_typed_date_and_time_of_day_are_one_time(tmp_path):
    script = """
    CREATE TABLE visits AS SELECT
        DATE '2025-01-01' + n::INT AS day,
        TIME '08:00' + n * INTERVAL 7 MINUTE AS clock,
        TIMESTAMPTZ '2025-01-02 00:00Z' + n * INTERVAL 1 DAY AS loaded_at
    FROM range(30) AS numbers (n)
    """
    draft = draft_graph([in_duckdb(tmp_path / "shop.db", script)], tmp_path)
    visits = tomllib.loads(draft.text)["tables"]["visits"]
    assert visits == {"from": "visits", "time": ["day", "clock"], "ignore": ["loaded_at"]}


def test_only_the_tables_that_are_named_are_drafted(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP", str(in_sqlite(tmp_path / "shop.db", SHOP)))
    out = tmp_path / "graph.toml"
    named = ["--table", "sales", "--table", "STAFF", "--table", "totals"]
    assert CliRunner().invoke(app, ["init", "$SHOP", *named, "--out", str(out)]).exit_code == 0
    graph = tomllib.loads(out.read_text())
    assert (graph["database"], list(graph["tables"])[:3]) == ("$SHOP", ["sales", "staff", "totals"])
    assert "staff_id" not in graph["tables"]["sales"]["links"]
    with pytest.raises(FewhopError, match='no table or view "sails"'):
        draft_graph(["$SHOP"], tmp_path, table_names=["sails"])


@pytest.mark.parametrize(
    "given",
    [
        ["mysql://reader:hunter2@localhost/shop"],
        ["host=localhost password=hunter2"],
        ["postgresql://reader:hunter2@localhost/shop", "labels.csv"],
    ],
)
def test_refusal_does_not_show_a_password(tmp_path, given):
    with pytest.raises(FewhopError, match="database") as error:
        draft_graph(given, tmp_path)
    assert "hunter2" not in str(error.value)
