import pytest

from support.databases import DuckdbFile, SqliteFile
from support.postgres import postgres, postgres_server  # noqa: F401


@pytest.fixture
def sqlite(tmp_path):
    return SqliteFile(tmp_path / "shop #1?.db")


@pytest.fixture
def duck(tmp_path):
    return DuckdbFile(tmp_path / "shop's.duckdb")


@pytest.fixture(params=["postgres", "sqlite", "duck"])
def database(request):
    """An empty database of each kind."""
    return request.getfixturevalue(request.param)
