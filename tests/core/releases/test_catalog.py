import io
import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from fewhop.core import FewhopError, Predictor
from fewhop.core.files import sha256
from fewhop.core.inference.scorer import Scorer
from fewhop.core.releases.bundle import digest_of, write_renumbered
from fewhop.core.releases.catalog import Catalog
from fewhop.core.releases.folder import ModelFolder
from fewhop.core.releases.opening import open_store
from fewhop.core.releases.registry import ReleaseRegistry
from fewhop.core.releases.release import Release, write_release
from fewhop.core.replica.snapshots import fill
from support.commands import run
from support.replicas import replica_of, write

STORED = Path(__file__).parents[2] / "stored/format-1/model"
FIRST = Release.open(STORED / "releases/1")
SAME = partial(write_renumbered, FIRST)


@pytest.fixture
def folder(tmp_path):
    never_served = shutil.ignore_patterns("store.sqlite")
    return ModelFolder(Path(shutil.copytree(STORED, tmp_path / "model", ignore=never_served)))


@pytest.fixture
def nowhere(tmp_path):
    return ModelFolder(tmp_path / "missing")


@pytest.fixture
def url(folder, store_url):
    replica_of(folder.path, store_url)
    return store_url


@pytest.fixture
def sqlite(folder, tmp_path):
    replica_of(folder.path, url := f"sqlite:///{tmp_path}/store.sqlite")
    return url


@pytest.fixture(params=["no store", "store"])
def catalog(request, folder):
    return Catalog.open(
        folder, request.param == "store" and request.getfixturevalue("sqlite"), Scorer
    )


def having(files):
    def write(path, number, graph_id):
        own = {name: FIRST.read(name) for name in FIRST.manifest.checksums}
        fields = FIRST.manifest.model_dump(exclude={"checksums"}) | {"release": number}
        write_release(path, own | files, **fields)

    return write


def refused(code, action, *arguments, **options):
    with pytest.raises(FewhopError) as caught:
        action(*arguments, **options)
    assert caught.value.code == code, caught.value
    return str(caught.value)


def test_rollbacks_retrace_the_promotions_and_hold_until_one_by_hand(catalog):
    assert [catalog.add(SAME) for _ in range(3)] == [2, 3, 4]
    assert catalog.current().release == 1
    catalog.promote(3, by_hand=False, expected=1)
    refused("conflict", catalog.promote, 2, by_hand=False, expected=1)
    catalog.promote(2, by_hand=True)
    assert [catalog.rollback(), catalog.rollback()] == [3, 1]
    refused("no_previous_release", catalog.rollback)
    refused("held", catalog.promote, 4, by_hand=False, expected=1)
    assert (catalog.current().release, catalog.current().held) == (1, True)
    catalog.promote(1, by_hand=True)
    catalog.promote(4, by_hand=False)
    assert catalog.current().previous == (1,)


def test_release_that_does_not_load_or_exist_is_not_promoted(catalog):
    number = catalog.add(having({"genn.onnx": b"no network"}))
    refused("damaged", catalog.promote, number, by_hand=True)
    assert "1, 2" in refused("invalid_input", catalog.promote, 9, by_hand=True)
    assert catalog.current().release == 1


@pytest.mark.parametrize("store_url", ["sqlite", "redis", "cluster"], indirect=True)
def test_machine_with_only_the_store_predicts_with_its_current_release(folder, nowhere, url):
    catalog = Catalog.open(folder, url)
    catalog.promote(catalog.add(having({"large": bytes(3 << 20)})), by_hand=True)
    write(replica_of(folder.path, url), upsert_nodes=[{"id": "late"}])
    with Predictor.open(folder.path, store=url) as predictor:
        expected = predictor.predict(["late"]).predictions
    with Predictor.open(nowhere.path, store=url) as predictor:
        reply = predictor.predict(["late"])
    assert (reply.release, reply.predictions) == (2, expected)
    assert not nowhere.path.exists()
    assert folder.state().release == 1


def test_folder_holds_the_copies_where_the_cache_cannot(nowhere, sqlite, cache):
    cache.write_text("not a folder")
    with Predictor.open(nowhere.path, store=sqlite) as predictor:
        assert predictor.predict([{"neighbors": []}]).release == 1
    assert {path.name for path in (nowhere.path / ".cache").iterdir()} == {"releases", "snapshots"}


def test_racing_additions_get_their_own_numbers_and_one_promotion_wins(folder, nowhere, url):
    def refresh(place):
        number = (catalog := Catalog.open(place, url)).add(SAME)
        try:
            catalog.promote(number, by_hand=False, expected=1)
        except FewhopError as error:
            return number, error.code
        return number, "won"

    folder.add(SAME)
    with ThreadPoolExecutor(4) as pool:
        results = dict(pool.map(refresh, [folder, nowhere] * 2))
    assert len(results) == 4
    assert sorted(results.values()) == ["conflict"] * 3 + ["won"]
    catalog = Catalog.open(nowhere, url)
    assert results[catalog.current_release().manifest.release] == "won"
    assert catalog.numbers() == [1, *sorted(results)]


def test_one_number_for_two_releases_is_never_settled_silently(folder, nowhere, sqlite, caplog):
    assert Catalog.open(nowhere, sqlite).add(having({"note": b"store"})) == 2
    assert folder.add(having({"note": b"folder"})) == 2  # as fewhop train does
    catalog, place = Catalog.open(folder, sqlite), (folder.path, "--store", sqlite)
    assert "--from" in refused("ambiguous_release", catalog.promote, 2, by_hand=True)
    assert "2 (the folder has another by this number)" in run("releases", *place)
    run("promote", *place, 2, "--from", "store")
    assert catalog.current_release().read("note") == b"store"
    assert "is used in its place" in caplog.text
    assert run("promote", *place, 2, "--from", "folder") == "Release 3 is current.\n"
    third = Catalog.open(nowhere, sqlite).current_release()
    assert (third.read("note"), third.report().release) == (b"folder", 3)


def test_store_keeps_the_newest_releases_and_those_to_roll_back_to(nowhere, url):
    catalog = Catalog.open(nowhere, url)
    catalog.promote(catalog.add(SAME), by_hand=True)
    catalog.add(SAME)
    third = ReleaseRegistry(catalog.store).index().tasks[""].get(3)
    last = max(catalog.add(SAME) for _ in range(8))  # which makes ten from the third on
    assert catalog.numbers() == [1, 2, *range(4, last + 1)]
    assert catalog.store.part(third.key, 0) is None
    assert catalog.rollback() == 1


def test_folder_keeps_only_the_newest_rejected_releases_that_were_never_promoted(catalog):
    def rejected():
        catalog.reject(number := catalog.add(SAME))
        return number

    catalog.add(SAME)
    catalog.promote(rejected(), by_hand=True)
    catalog.rollback()
    assert [rejected() for _ in range(5)] == [4, 5, 6, 7, 8]
    assert catalog.folder.numbers() == [1, 2, 3, 6, 7, 8]


def test_rejected_release_that_another_machine_promoted_stays(folder, nowhere, sqlite):
    catalog = Catalog.open(folder, sqlite)
    catalog.reject(catalog.add(SAME))
    Catalog.open(nowhere, sqlite).promote(2, by_hand=True)
    for _ in range(4):
        catalog.reject(catalog.add(SAME))
    assert folder.numbers() == [1, 2, 4, 5, 6]


def test_upload_that_lost_a_part_adds_nothing(nowhere, url, monkeypatch):
    catalog = Catalog.open(nowhere, url)
    put = catalog.store.put_part
    monkeypatch.setattr(catalog.store, "put_part", lambda key, at, part: at or put(key, at, part))
    refused("store_away", catalog.add, having({"large": bytes(2 << 20)}))
    assert catalog.numbers() == [1]


def test_damaged_copy_is_replaced_from_a_sound_one(folder, nowhere, sqlite):
    catalog = Catalog.open(folder, sqlite)
    (own := folder.path / "releases/1/genn.onnx").write_bytes(b"rot")
    for _ in range(2):
        copy = catalog.fetch(1).path / own.name
        assert copy.read_bytes() == FIRST.read(own.name)
        copy.write_bytes(b"rot")
    catalog.store.put_part(ReleaseRegistry(catalog.store).index().tasks[""].get(1).key, 0, b"rot")
    refused("damaged", Catalog.open(nowhere, sqlite).fetch, 1)
    own.write_bytes(FIRST.read(own.name))
    catalog.promote(1, by_hand=True)
    assert digest_of(Catalog.open(nowhere, sqlite).fetch(1)) == digest_of(FIRST)


@pytest.mark.parametrize("name", ["../escaped", "{outside}/escaped"])
def test_file_name_in_the_store_cannot_leave_the_cache(nowhere, sqlite, tmp_path, name):
    name, buffer = name.format(outside=tmp_path), io.BytesIO()
    fields = {"release": 2, "checksums": {name: sha256(b"x")}}
    manifest = FIRST.manifest.model_copy(update=fields).dump()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("manifest.json", manifest)
        archive.writestr(name, b"x")
    stored = ReleaseRegistry(open_store(sqlite, None))
    entry = stored.upload(buffer.getvalue(), sha256(manifest))
    stored.update(lambda index: index.with_task("", index.tasks[""].adding(2, entry)))
    assert "file name" in refused("damaged", Catalog.open(nowhere, sqlite).fetch, 2)
    assert not list(tmp_path.rglob("escaped"))


def test_store_with_a_graph_and_no_release_gets_the_folders(folder, nowhere, store_url):
    assert "is empty" in refused("store_empty", Catalog.open(nowhere, store_url).current)
    fill(open_store(store_url, None), folder.snapshot_path)
    Catalog(folder, None).promote(folder.add(SAME), by_hand=True)
    catalog = Catalog.open(folder, store_url)
    assert catalog.current_release().manifest.release == 2
    refused("no_release", Catalog.open(nowhere, store_url).current)
    replica_of(folder.path, store_url)
    assert catalog.rollback() == 1
    assert Catalog.open(nowhere, store_url).current_release().manifest.release == 1


def test_flush_is_no_rollback_and_a_backup_brings_the_releases_back(
    folder, nowhere, redis, tmp_path
):
    write(replica_of(folder.path, redis.url), upsert_nodes=[{"id": "late"}])
    catalog, place = Catalog.open(folder, redis.url), (nowhere.path, "--store", redis.url)
    run("promote", *place, catalog.add(SAME))
    before = catalog.current()
    run("graph", "backup", *place, tmp_path / "backup")
    redis.client.flushall()
    refused("no_release", catalog.current)
    run("graph", "restore", *place, tmp_path / "backup")
    assert catalog.current() == before
    assert run("predict", *place, "late").splitlines()[1].startswith("late,")

    run("rollback", *place)
    run("graph", "restore", *place, tmp_path / "backup", "--replace")
    listing = json.loads(run("releases", *place, "--json"))
    assert (listing["current"], listing["held"]) == (1, True)
    assert [row["report"]["release"] for row in listing["releases"]] == [1, 2]


def test_store_of_another_graph_takes_no_release(trained, sqlite):
    other = Catalog.open(ModelFolder(trained), sqlite)
    refused("wrong_graph", other.promote, 1, by_hand=True)
    refused("wrong_graph", other.add, SAME)


def test_stored_backup_of_releases_restores(nowhere, store_url, tmp_path):
    backup = shutil.copy(STORED / "graph.snapshot", tmp_path / "backup")
    shutil.copy(STORED.parent / "backup.releases", tmp_path)
    run("graph", "restore", nowhere.path, backup, "--store", store_url)
    catalog = Catalog.open(nowhere, store_url)
    assert digest_of(catalog.current_release()) == digest_of(FIRST)
