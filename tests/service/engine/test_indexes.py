"""No request waits for a large index."""

import shutil

import pytest

from fewhop.core.encoders.temporal.features.index import Indexes
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from support.apps import App, add_shouting_release
from support.processes import eventually
from support.replicas import compact, replica_of, write


@pytest.fixture
def built(monkeypatch):
    """The segments whose indexes have been asked for."""
    segments, indexed = [], Indexes._indexed

    def noting(self, tables, depth):
        found = indexed(self, tables, depth)
        segments.append(tables.segments[depth])
        return found

    monkeypatch.setattr(Indexes, "_indexed", noting)
    return segments


def logins(count, day):
    row = {"account_id": "a1000", "at": f"2026-01-{day:02}"}
    return {"logins": [row | {"device_id": f"d{number % 9}"} for number in range(count)]}


def test_large_segments_are_indexed_before_they_can_be_read(linked, tmp_path, built):
    folder = shutil.copytree(linked, tmp_path / "model")
    other = replica_of(folder)
    with App(folder, compact_after=0) as server:
        replica, seen = server.dispatcher.replica, []
        replica.listeners.append(lambda: seen.append((replica.view, [*built])))

        def check(is_there):
            """It looks at the first sight of such a view, when no request has read that."""
            eventually(lambda: any(is_there(view) for view, _ in seen))
            view, by_then = next(each for each in seen if is_there(each[0]))
            return [segment in by_then for segment in view.storage.segments]

        assert check(lambda view: True) == [True]
        server.change(upsert_rows=logins(1_200, day=1))
        assert check(lambda view: view.version == 1) == [False, True]
        server.change(upsert_rows=logins(1_200, day=2))  # which is merged with the last
        assert check(lambda view: view.version == 2) == [True, True]
        write(other, upsert_rows=logins(3_000, day=3))
        assert check(lambda view: view.version == 3) == [True, True]
        compact(other)
        assert check(lambda view: view.snapshot.version == 3) == [True]

        catalog = Catalog.open(ModelFolder.at(folder), None)
        catalog.promote(add_shouting_release(catalog, "features"), by_hand=True)
        eventually(lambda: server.predict("a1000", model="teacher")["release"] == 2)
        server.change(upsert_rows=logins(3_000, day=4))
        assert check(lambda view: view.version == 4) == [True, True]
