"""A database that cannot be reached gets a clear error, and no password is ever shown or stored."""

import json
import logging
import re
import socket
import sys
import traceback
from urllib.parse import quote

import duckdb
import pytest
import tomlkit

from fewhop.core import FewhopError
from fewhop.training import Dataset
from fewhop.training.data.dataset.graph_toml.spec import read_spec
from fewhop.training.data.sources.databases import postgres as postgres_module
from fewhop.training.data.sources.databases.location import locate
from support.commands import run
from support.databases import insert, read_columns
from support.linked import QUICK
from support.postgres import PASSWORD, USER
from support.processes import free_port

SECRET = re.compile("Xyzzy|plugh")


def graph_of(database, source="people"):
    return {
        "database": database,
        "tables": {"people": {"from": source, "id": "id"}},
        "tasks": {"paid": {"table": "people", "label": "paid"}},
    }


def refusal(call, *arguments):
    """Return the message of a refusal, whose traceback is checked to show no password."""
    with pytest.raises(FewhopError) as caught:
        call(*arguments)
    assert not SECRET.search("".join(traceback.format_exception(caught.value)))
    return str(caught.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://owner:Xyzzy-plugh@{place}/postgres",
        "postgres://owner:Xyzzy%40plugh@{place}/postgres",
        "postgresql+psycopg2://owner:Xyzzy:?#plugh@{place}/postgres",
        "postgresql://owner@{place}/postgres?password=Xyzzy-plugh&sslmode=disable",
        "postgresql://{place}/postgres?user=owner&pass%77ord=Xyzzy&sslpassword=plugh",
        "jdbc:postgresql://{place}/postgres?user=owner&password=Xyzzy",
    ],
)
def test_wrong_password_is_named_as_the_cause_but_not_shown(postgres_server, url):
    place = f"127.0.0.1:{postgres_server.port}"
    message = refusal(Dataset.from_graph, graph_of(url.format(place=place)))
    assert re.match(rf"database: Cannot connect to postgresql://\S*{place}/postgres", message)
    assert "password authentication failed" in message


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://owner:Xyzzy@plugh@127.0.0.1/shop",
        "postgresql://owner:Xyzzy/plugh@127.0.0.1/shop",
        "postgresql://owner:12/Xyzzy?a=plugh@127.0.0.1/shop",
        "postgresql://owner:Xyzzy%plugh@127.0.0.1/shop",
        "postgresql://owner:Xyzzy%ffplugh@127.0.0.1/shop",
        "postgresql://owner:Xyzzy/shop",
        "postgresql://127.0.0.1?password=Xyzzy@plugh",
        "postgresql://127.0.0.1/shop?password=Xyzzy&plugh",
        "postgresql://127.0.0.1/shop?password=a&Xyzzy=plugh",
        "postgresql://127.0.0.1/shop&password=Xyzzy",
        "postgresql://127.0.0.1;password=Xyzzy",
        "postgresql://127.0.0.1/shop?sslmode=require;password=Xyzzy",
        "postgresql://127.0.0.1/shop?pwd=Xyzzy",
        "postgresql://owner:Xyzzy@[::1/shop",
        "postgresql:/owner:Xyzzy@127.0.0.1/shop",
        "postgresql//owner:Xyzzy@127.0.0.1/shop",
        "mysql://owner:Xyzzy@127.0.0.1/shop",
        "owner:Xyzzy@127.0.0.1/shop",
        "host=127.0.0.1 password = Xyzzy",
    ],
)
def test_mistyped_url_is_refused_unseen_and_unsent(url, monkeypatch):
    monkeypatch.setattr("psycopg2.connect", lambda **_: pytest.fail("it connected"))
    assert "postgresql://USER@HOST" in refusal(Dataset.from_graph, graph_of(url))


def test_password_of_any_characters_works_encoded_or_from_the_environment(postgres, monkeypatch):
    password, role = "p@ss/w%rd &=?#:é", "reader"
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD %s; CREATE TABLE t (n int)", [password])
    place = f"127.0.0.1:{postgres.port}/{postgres.name}"
    postgres.url = f"postgresql://{role}:{quote(password, safe='')}@{place}"
    assert "permission denied for table t" in refusal(read_columns, postgres, "t")
    postgres.url = locate(postgres.url).public
    assert postgres.url == f"postgresql://{role}@{place}"
    monkeypatch.setenv("PGPASSWORD", password)
    assert read_columns(postgres, "SELECT 1 AS n") == {"n": ("INTEGER", [1])}


def test_mistake_elsewhere_in_the_description_shows_no_password(postgres_server):
    url = postgres_server.url
    for graph in (
        {"database": url},
        {"databse": url, "tables": {"a": {}}},
        {"database": [url], "tables": {"a": {}}},
        graph_of(url),
        graph_of(url, source=url),
        graph_of(url, "SELECT 1 / 0"),
    ):
        refusal(Dataset.from_graph, graph)
    misplaced = {"tables": {"a": {"database": url}}}
    assert "Move it to the top of the file" in refusal(Dataset.from_graph, misplaced)
    spec = read_spec(graph_of(url))
    assert not SECRET.search(f"{spec!r} {spec.model_dump()} {spec.database} {spec.database!r}")


def test_server_that_is_away_or_silent_or_lacks_the_database(postgres_server, monkeypatch):
    def message(port, name="shop"):
        url = f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/{name}"
        return refusal(Dataset.from_graph, graph_of(url))

    assert re.search("Connection refused.* the server is running", message(free_port()))
    assert 'database "lost" does not exist' in message(postgres_server.port, "lost")
    monkeypatch.setattr(postgres_module, "CONNECT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timeout expired" in message(silent.getsockname()[1])


def test_connection_that_is_lost_midway_gives_no_partial_table(postgres):
    query = (
        "SELECT CASE n WHEN 5000 THEN pg_terminate_backend(pg_backend_pid()) END AS cut "
        "FROM generate_series(1, 100000) n"
    )
    assert re.search("connection to .* was lost", refusal(read_columns, postgres, query))


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    graph = graph_of(f"postgresql://127.0.0.1:{free_port()}/shop")
    assert 'pip install ".[postgres]"' in refusal(Dataset.from_graph, graph)


def test_file_that_is_missing_or_no_database_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "shop.sqlite"
    assert f"There is no file {path}" in refusal(Dataset.from_graph, graph_of(path))
    assert not path.exists()
    path.write_text("id,paid\n1,0\n")
    assert "is no SQLite or DuckDB database" in refusal(Dataset.from_graph, graph_of(path))
    path.write_bytes(b"SQLite format 3\0" + bytes(range(200)))
    assert "file is not a database" in refusal(Dataset.from_graph, graph_of(path))


def test_duckdb_file_that_is_open_to_write_is_refused(duck):
    with duckdb.connect(duck.url):
        assert "open to write" in refusal(Dataset.from_graph, graph_of(duck.url))


def test_database_in_place_of_a_file_gets_what_to_write(database, tmp_path):
    database.execute("CREATE TABLE people (id INTEGER)")
    (edges := tmp_path / "edges.csv").write_text("source,target\na,b\n")
    graph = {"tables": {"people": {"file": database.url}}}
    messages = [refusal(Dataset.from_graph, graph)] + [
        refusal(run, "inspect", *flags, database.url)
        for flags in (["--edges"], ["--edges", edges, "--nodes"], ["--graph"], ["--dataset"])
    ]
    assert messages[0].startswith("tables.people.file: ")
    for message in messages:
        assert re.search('database = ".*from = "TABLE".*fewhop init', message)


def test_train_import_and_export_leave_the_password_nowhere(postgres, tmp_path, caplog):
    caplog.set_level(logging.INFO, "fewhop")
    postgres.execute(
        "CREATE TABLE people (id text, paid boolean, score numeric);"
        "CREATE TABLE visits (person text, minutes int)"
    )
    insert(postgres, "people", [(f"p{n}", n % 2, n % 7 + n / 100) for n in range(80)])
    insert(postgres, "visits", [(f"p{n % 80}", n) for n in range(160)])
    (graph := tmp_path / "graph.toml").write_text(
        f'database = "{postgres.url}"\n'
        'tables.people = { from = "people", id = "id" }\n'
        'tables.visits = { from = "visits", links = { person = "people" } }\n'
        'tasks.paid = { table = "people", label = "paid" }\n'
    )
    (config := tmp_path / "quick.toml").write_text(
        tomlkit.dumps(QUICK | {"students": ["features"]})
    )
    out = tmp_path / "out"
    printed = run("train", "--graph", graph, "--out", out / "model", "--config", config)
    postgres.execute("INSERT INTO visits VALUES ('p1', 999)")
    imported = run("graph", "import", out / "model", "--graph", graph, "--json")
    assert json.loads(imported)["rows_added"] == 1
    printed += run("graph", "export", out / "model", "--out", out / "export")
    files = [path for path in out.rglob("*") if path.is_file()]
    assert {".html", ".json", ".toml"} <= {path.suffix for path in files}
    stored = [f"{path} {path.read_bytes().decode('latin-1')}" for path in files]
    assert not any(map(SECRET.search, [printed, imported, caplog.text, *stored]))
