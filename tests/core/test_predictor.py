import json
import threading

import pytest

from fewhop.core import FewhopError, Predictor
from support.processes import eventually
from support.replicas import replica_of, write

MAX_ADDED_COLUMNS = 1_024


def test_predictor_follows_the_store(trained, store_url):
    writer = replica_of(trained, store_url)
    with Predictor.open(trained, store=store_url) as predictor:
        version = write(writer, upsert_nodes=[{"id": "new"}])
        assert predictor.predict(["new"], min_graph_version=version).predictions[0].id == "new"


def test_predictor_writes_nothing_and_leaves_no_thread(folder):
    files, threads = set(folder.rglob("*")), set(threading.enumerate())
    assert Predictor.open(folder).predict(["acct-0001"], model="genn").graph_version == 0
    eventually(lambda: set(threading.enumerate()) <= threads)
    assert set(folder.rglob("*")) == files


def test_values_that_the_release_lacks_are_named_even_once_the_graph_has_them(trained, store_url):
    strange = {"ordres": 3, "device": "fridge"}
    full = strange | {f"new {at}": 1 for at in range(MAX_ADDED_COLUMNS - 1)}
    write(
        replica_of(trained, store_url), upsert_nodes=[{"id": "new", "features": full}], extend=True
    )
    with Predictor.open(trained, store=store_url) as predictor:
        inline = {"id": "new", "features": strange | {"one more": 1}, "extend": True}
        reply = predictor.predict([inline, "new"])
    assert reply.predictions[0].scores == pytest.approx(reply.predictions[1].scores)
    assert [w.split('"')[1] for w in reply.warnings] == ["ordres", "fridge", "one more"]


def test_one_id_in_place_of_a_list_is_refused(trained):
    with pytest.raises(FewhopError, match="must be a list"):
        Predictor.open(trained).predict("123")


@pytest.mark.parametrize("harm", ["cut", "delete"])
@pytest.mark.parametrize(
    "name",
    [
        "graph.snapshot",
        "current.json",
        *(f"releases/1/{n}" for n in ("manifest.json", "genn.onnx", "inputs.json")),
    ],
)
def test_damaged_file_is_named(folder, name, harm):
    path = folder / name
    content = path.read_bytes()
    path.unlink()
    if harm == "cut":
        path.write_bytes(content[: len(content) // 2])
    with pytest.raises(FewhopError, match=f"{name} is (damaged|missing)"):
        Predictor.open(folder)


def test_release_of_a_newer_format_says_so(folder):
    path = folder / "releases/1/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(FewhopError, match=r"format 99.*Upgrade fewhop"):
        Predictor.open(folder)
