"""The ways in which a large graph is trained, on small ones."""

import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch

from fewhop.core import Predictor
from fewhop.core.encoders.csr.context import ContextEncoder
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.training import train
from fewhop.training.data.splits import make_splits
from fewhop.training.engine.precompute import in_one_run, precompute
from fewhop.training.engine.tuning import varied
from fewhop.training.engine.types import Teacher
from fewhop.training.evaluation import scores
from fewhop.training.nn.gnn import LAYERS, Gnn
from fewhop.training.nn.layers import tensors
from fewhop.training.students import context
from fewhop.training.students.mlp import train_plain
from fewhop.training.teachers import layerwise
from fewhop.training.teachers import train as teaching
from support.graphs import plain, small_dataset
from support.models import assert_runtimes_agree, setup_of


@pytest.mark.parametrize(("kind", "signature"), [("sage", 0), ("gcn", 0), ("sage", 3)])
@torch.no_grad()
def test_teacher_gives_in_chunks_what_it_gives_at_once(kind, signature, monkeypatch):
    monkeypatch.setattr(layerwise, "_CHUNK", 64)
    graph = nx.barabasi_albert_graph(300, 3, seed=0)
    graph.add_node("alone")
    view, scaling = plain(graph).view(), Scaling(tuple(Input(column=f"x{at}") for at in range(3)))
    network = Gnn(kind, [3, 8, 8, 4], 0.5, batch_norm=True).eval()
    encoder = SubgraphEncoder(layers=3, weights=LAYERS[kind].weights, signature=signature)
    rows = np.random.default_rng(0).permutation(view.live_rows())
    whole = tensors(encoder.inputs(view, encoder.unlimited(view, rows), scaling), "cpu")
    parts = list(layerwise.embedded(network, encoder, view, rows, scaling))
    assert len(parts) == 5
    torch.testing.assert_close(torch.cat(parts), network.embed(whole))


def test_precomputed_inputs_are_what_the_encoder_gives_and_leave_no_file(tmp_path):
    setup = setup_of(small_dataset(2500).snapshot, tmp_path, {})
    encoder = ContextEncoder(nodes=2500, classes=setup.data.kind.classes, buckets=8)
    encode, rows = in_one_run(setup, encoder, setup.data.view), setup.data.seen[::-1].copy()
    np.testing.assert_equal(precompute(setup, encode, rows), encode(rows))
    assert not list(setup.checkpoints.iterdir())


def test_sample_to_distil_on_favours_labels_and_spares_validation_nodes():
    task = make_splits(small_dataset().snapshot, "inductive", 0)[0]
    rows = replace(task, most_distilled=100).distil_examples
    assert len(set(rows)) == 100
    assert np.isin(rows, task.distil_examples).all()
    assert 50 <= np.isin(rows, task.train).sum() < 100


def test_large_graph_gets_a_fused_student_that_a_tutor_taught(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "_LARGE", 100)
    for module in (teaching, scores):
        monkeypatch.setattr(module, "HUGE_EDGES", 100)
    teacher = {"sampled": True, "layers": 2, "hidden": 16, "batch_size": 60, "epochs": 15}
    config = {"teacher": teacher, "context": {"epochs": 12}, "distil_nodes": 350}
    report = train(small_dataset(), tmp_path / "out", students="context", config=config)
    assert report.models["context"].test > report.mlp.test
    with Predictor.open(tmp_path / "out") as predictor:
        found = predictor.predict(["acct-0001"], explain=True).predictions[0].explanation
    assert (found.attention, len(found.neighbors)) == ({}, 10)
    assert_runtimes_agree(tmp_path / "out")


def test_search_trains_a_tutor_once(tmp_path):
    setup = setup_of(small_dataset().snapshot, tmp_path, {"context": {"fused": True, "epochs": 1}})
    teacher = Teacher(train_plain(setup), 2, None, own=True)
    first = context.train_context(setup, teacher)
    context.train_context(
        varied(setup, "context", first.settings, {"hidden": 8}, math.inf), teacher
    )
    assert len(list(tmp_path.rglob("context.pt"))) == 3
