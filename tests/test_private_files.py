"""No file that holds users' rows can be read by the machine's other users."""

import os
import stat

import pytest

from support.apps import App
from support.commands import run


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def readable(top, file_bit, folder_bit):
    """The files under `top` that someone with these rights can reach and read."""
    for path in top.iterdir():
        if path.is_dir() and path.stat().st_mode & folder_bit:
            yield from readable(path, file_bit, folder_bit)
        elif path.is_file() and path.stat().st_mode & file_bit:
            yield path


def use(folder, place):
    """Make one of each kind of file. Yields while the server runs, and again afterwards."""
    (place / "decisions").mkdir()
    url = f"sqlite:///{place}/shared.sqlite"
    with App(folder, store=url, decision_log=place / "decisions") as server:
        server.change(upsert_nodes=[{"id": "acct-new"}])
        server.predict("acct-new")
        store = "--store", url
        run("graph", "backup", folder, place / "backup", *store)
        run("graph", "export", folder, "--out", place / "export", *store)
        for name in ("scores.csv", "scores.parquet"):
            run("predict", folder, "--out", place / name, *store)
        run("graph", "compact", folder, *store)
        yield
    run("erase", folder, "acct-0001", *store)
    yield


def test_files_with_users_data_are_private(folder, tmp_path):
    for _ in use(folder, tmp_path):
        for bits in ((stat.S_IROTH, stat.S_IXOTH), (stat.S_IRGRP, stat.S_IXGRP)):
            names = {str(path.relative_to(tmp_path)) for path in readable(tmp_path, *bits)}
            others = {name for name in names if not name.startswith("model/releases/")}
            assert others == {"model/current.json", "model/stores.json"}


def test_folder_that_is_shared_with_a_group_shares_what_is_made_in_it(folder, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o2775)
    for _ in use(folder, shared):
        files = {path for path in shared.rglob("*") if path.is_file()}
        assert set(readable(shared, stat.S_IRGRP, stat.S_IXGRP)) == files
        assert list(readable(shared, stat.S_IROTH, stat.S_IXOTH)) == []


def test_store_and_log_that_were_open_to_all_are_closed_when_served(folder, tmp_path):
    def serve():
        with App(folder, decision_log=tmp_path / "decisions") as server:
            server.change(upsert_nodes=[{"id": "acct-new"}])
            server.predict("acct-new")

    serve()
    for path in (folder / "store.sqlite", *(tmp_path / "decisions").glob("**/*")):
        path.chmod(0o755)
    (tmp_path / "decisions").chmod(0o755)
    serve()
    assert not (folder / "store.sqlite").stat().st_mode & stat.S_IRWXO
    assert list(readable(tmp_path / "decisions", stat.S_IROTH, stat.S_IXOTH)) == []


def test_erasure_leaves_the_first_graph_to_its_owner_and_group(folder):
    (path := folder / "graph.snapshot").chmod(0o644)
    if os.geteuid() == 0:
        os.chown(path, 10001, 10002)
    before = path.stat()
    run("erase", folder, "acct-0001")
    after = path.stat()
    assert after.st_ino != before.st_ino
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)
    assert stat.S_IMODE(after.st_mode) == 0o640
