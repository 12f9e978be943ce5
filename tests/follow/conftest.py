import logging
from dataclasses import dataclass
from pathlib import Path

import pytest

from fewhop.follow import follower
from fewhop.follow.postgres.source import PostgresSource
from fewhop.training.data.dataset.graph_toml.spec import read_spec
from support.following import (
    SHOP,
    SHOP_GRAPH,
    contents,
    folder_of,
    following,
    read_afresh,
    replica_of,
    wait_until_equal,
    write_graph,
)
from support.postgres import postgres, postgres_server  # noqa: F401
from support.processes import eventually


@dataclass
class Followed:
    """Some tables in PostgreSQL, and a live graph that was read from them."""

    database: object
    graph: Path
    folder: object
    url: str | None

    def __post_init__(self):
        self.replica = replica_of(self.folder, self.url)
        self.execute = self.database.execute

    def following(self, skipped=(), **options):
        return following(replica_of(self.folder, self.url), self.source(skipped), **options)

    def source(self, skipped=()):
        return PostgresSource(read_spec(self.graph), "fewhop_test", skipped)

    def wait_until_equal(self):
        wait_until_equal(self.replica, contents(read_afresh(self.graph)), seconds=30)

    def wait_for(self, check):
        """Return the live graph once `check` is true."""
        eventually(lambda: self.replica.sync() or check(self.replica.view), seconds=30)
        return self.replica.view


@pytest.fixture
def followed(postgres, tmp_path, monkeypatch):  # noqa: F811
    """Makes a `Followed` of SQL and the sections of a graph.toml. By default it is the shop."""

    monkeypatch.setattr(follower, "_WAIT_SECONDS", 0.02)
    monkeypatch.setattr(follower, "_RETRY_SECONDS", 0.02)

    def make(statements=None, sections=SHOP_GRAPH, url=None):
        postgres.execute(*([statements] if statements else [SHOP, {"size": 30}]))
        graph = write_graph(postgres, tmp_path / "graph.toml", sections)
        return Followed(
            postgres, graph, folder_of(read_afresh(graph), tmp_path / "model", url), url
        )

    yield make
    eventually(lambda: not postgres.execute("SELECT 1 FROM pg_replication_slots WHERE active"))
    postgres.execute("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    for (name,) in postgres.execute("SELECT pubname FROM pg_publication"):
        postgres.execute(f"DROP PUBLICATION {name}")


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fewhop"), "propagate", True)
    caplog.set_level(logging.INFO, "fewhop")
    return caplog


@pytest.fixture
def shop(followed):
    return followed()
