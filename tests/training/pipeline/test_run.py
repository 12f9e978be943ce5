import json
import logging
from dataclasses import replace

import networkx as nx
import pytest
import torch
from torch_geometric.utils import from_networkx

from fewhop.core import FewhopError, Predictor
from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.jit import frozen
from fewhop.core.releases import folder as folders
from fewhop.core.schema.task import Split
from fewhop.training import Dataset, train
from fewhop.training.data.splits import make_splits
from fewhop.training.engine import loop
from fewhop.training.pipeline import results, run
from fewhop.training.settings import resolve
from fewhop.training.students import distiller, genn
from support import growing_shop as shop
from support.graphs import QUICK, small_dataset
from support.tables import write_accounts


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def weights(folder, release):
    found = sorted((folder / "releases" / str(release)).glob("*.safetensors"))
    assert len(found) == 2
    return [path.read_bytes() for path in found]


def interrupt(monkeypatch, module, name, call):
    """Let the function run, and press Ctrl+C at the end of that call of it."""
    original, calls = getattr(module, name), iter(range(1, call + 1))

    def interrupted(*arguments, **options):
        result = original(*arguments, **options)
        if next(calls, None) == call:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(module, name, interrupted)


def test_interrupted_run_leaves_the_folder_and_resumes_to_the_same_weights(
    folder, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "fewhop")
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    before = contents(folder)
    for point in (
        (loop, "_step", 20),
        (distiller, "branch_loss", 50),
        (results, "write_release", 1),
    ):
        interrupt(monkeypatch, *point)
        with pytest.raises(KeyboardInterrupt):
            train(small_dataset(), folder, config=QUICK)
        assert contents(folder) == before
    assert "teacher: resuming after epoch 19" in caplog.text
    assert train(small_dataset(), folder, config=QUICK).release == 2
    assert weights(folder, 2) == weights(folder, 1)
    assert Predictor.open(folder).predict([]).release == 1


def test_tasks_of_one_graph_share_no_checkpoints(tmp_path):
    """Two queries over the same events have the same examples, and differ only in their labels."""
    graph, folder = shop.snapshot("churn", "idle"), folders.ModelFolder(tmp_path)
    churn, idle, again = (
        run._checkpoints(graph.for_task(task), folder, resolve({}, {}), b"")
        for task in ("churn", "idle", "churn")
    )
    assert churn == again != idle


@pytest.mark.parametrize("exists", [False, True])
def test_interrupted_first_release_leaves_nothing(tmp_path, exists):
    def write(path, *_):
        path.mkdir()
        raise KeyboardInterrupt

    if exists:
        (tmp_path / "out").mkdir()
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        folders.ModelFolder(tmp_path / "out").add_release(small_dataset().snapshot, write)
    assert contents(tmp_path) == before


def test_test_labels_do_not_reach_the_weights(trained, tmp_path):
    dataset = small_dataset()
    arrays, labels = dataset.snapshot.arrays, dataset.snapshot.arrays.labels.copy()
    test = labels[:, STATE] == Split.TEST
    labels[test, LABEL] = (labels[test, LABEL] + 1) % 3
    snapshot = replace(dataset.snapshot, arrays=arrays._replace(labels=frozen(labels)))
    report = train(replace(dataset, snapshot=snapshot), tmp_path / "out", config=QUICK)
    assert weights(tmp_path / "out", 1) == weights(trained, 1)
    assert report.models["genn"].test < 0.2


def test_deep_teacher_and_epic_learn_nothing_from_hidden_nodes_or_test_labels(tmp_path):
    dataset = small_dataset()
    arrays, labels = dataset.snapshot.arrays, dataset.snapshot.arrays.labels.copy()
    test, features = labels[:, STATE] == Split.TEST, arrays.features.copy()
    labels[test, LABEL] = (labels[test, LABEL] + 1) % 3
    features[make_splits(dataset.snapshot, "inductive", 0)[1].unseen] = features[0]
    arrays = arrays._replace(labels=frozen(labels), features=frozen(features))
    other = replace(dataset, snapshot=replace(dataset.snapshot, arrays=arrays))
    teacher = {"kind": "revgnn", "layers": 3, "hidden": 8, "sampled": True, "batch_size": 100}
    config = {"teacher": teacher, "epic": {"hidden": 8, "layers": 2, "search_seconds": 0}}
    for name, each in {"a": dataset, "b": other}.items():
        train(each, tmp_path / name, students="epic", epochs=2, config=config)
    assert weights(tmp_path / "a", 1) == weights(tmp_path / "b", 1)


def test_sampled_gcn_teaches_under_the_strict_protocol(tmp_path):
    config = QUICK | {"teacher": {"sampled": True, "batch_size": 60, "hidden": 32, "epochs": 30}}
    report = train(
        small_dataset(), tmp_path / "out", teacher="gcn", protocol="strict", config=config
    )
    assert report.models["teacher"].unseen == report.models["teacher"].test > 0.7
    assert report.models["genn"].test > 0.6


def test_graph_with_no_features_trains_with_a_search_for_the_lambdas(tmp_path, monkeypatch):
    monkeypatch.setattr(genn, "LAMBDA_GRID", [0.25])
    data = from_networkx(nx.planted_partition_graph(3, 80, 0.15, 0.005, seed=0))
    data.y = torch.arange(240) // 80
    config = QUICK | {"genn": QUICK["genn"] | {"lambdas": (0, 0, 0), "mixed_kl": 0}}
    config["teacher"] = QUICK["teacher"] | {"signature": None}
    options = {"protocol": "transductive", "search_lambdas": True, "config": config}
    report = train(Dataset.from_pyg(data), tmp_path / "out", **options)
    assert (report.models["genn"].test > 0.8, report.models["genn"].unseen) == (True, None)
    assert report.models["teacher"].test > 0.9
    manifest = json.loads((tmp_path / "out/releases/1/manifest.json").read_text())
    assert manifest["models"]["genn"]["settings"]["lambdas"][0] == 0.25
    reply = Predictor.open(tmp_path / "out").predict([{"neighbors": [*range(160, 170)]}])
    assert reply.predictions[0].label == "2"


def test_training_stops_early_with_its_best_weights():
    network, scores, seen = torch.nn.Linear(1, 1), iter([0.1, 0.9, 0.2, 0.3, 1.0]), []

    def validate():
        seen.append(network.bias.item())
        return next(scores)

    best, _ = loop.fit(
        network,
        torch.optim.SGD(network.parameters(), 0.1),
        loop.Schedule("test", epochs=10, steps_per_epoch=1, patience=2, seed=0, checkpoint=None),
        lambda _: iter([network.bias.sum()]),
        validate,
    )
    assert (best, len(set(seen)), network.bias.item()) == (0.9, 4, seen[1])


def test_checkpoint_of_another_shape_is_not_resumed(tmp_path):
    schedule = loop.Schedule("test", 1, 1, 1, 0, tmp_path / "checkpoint.pt")
    for width in (1, 2):
        network = torch.nn.Linear(width, 1)
        optimizer, losses = torch.optim.SGD(network.parameters(), 0.1), iter([network.bias.sum()])
        assert (
            loop.fit(network, optimizer, schedule, lambda _, it=losses: it, lambda w=width: w)[0]
            == width
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teacher": "transformer"}, "teacher.kind: .*'sage'"),
        ({"students": "genn,other"}, r"students\[1\]"),
        ({"config": {"genn": {"hiden": 3}}}, "genn.hiden: there is no such field"),
        ({"config": "missing.toml"}, "missing.toml cannot be read"),
        ({"device": "cuda:99"}, 'Use device="cpu"'),
    ],
)
def test_bad_setting_is_refused_before_training(tmp_path, options, message):
    with pytest.raises(FewhopError, match=message):
        train(small_dataset(), tmp_path / "out", **options)


def test_folder_that_holds_something_else_is_refused(folder):
    with pytest.raises(FewhopError, match="holds another graph"):
        train(small_dataset(500), folder)
    with pytest.raises(FewhopError, match="neither empty nor a model folder"):
        train(small_dataset(), folder / "releases")


def test_run_that_is_split_by_time_and_cannot_be_traced_says_both(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("no tracer")

    monkeypatch.setattr(torch.jit, "trace", fail)
    dataset = Dataset.from_tables(*write_accounts(tmp_path, 200), label="status", split="age_days")
    report = train(dataset, tmp_path / "out", config=QUICK, epochs=2)
    assert report.nodes["unseen"] == report.nodes["test"]
    page = (tmp_path / "out/releases/1/report.html").read_text()
    for warning in ("overstate what a new node will get", "no runtime torchscript: no tracer"):
        assert warning in "".join(report.warnings)
        assert warning in page
    assert not list((tmp_path / "out").rglob("*.torchscript"))
    assert Predictor.open(tmp_path / "out").predict(["acct-0001"]).predictions
