"""The deep teachers, against PyG's own layers and against ordinary autograd."""

from functools import partial

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.nn import APPNP, GCNConv, GENConv, SAGEConv

from fewhop.core import Predictor
from fewhop.core.encoders.csr.region import RegionEncoder
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.graph.data import Seeds
from fewhop.core.inference.model import Model
from fewhop.core.runtimes.torchscript import TorchScriptRuntime
from fewhop.training import train
from fewhop.training.data.splits import make_splits
from fewhop.training.engine.types import Trained
from fewhop.training.export import check_parity, to_onnx, to_torchscript
from fewhop.training.nn.layers import tensors
from fewhop.training.settings import Section
from fewhop.training.teachers.adjacency import Adjacency
from fewhop.training.teachers.clusters import Clusters
from fewhop.training.teachers.filters import Filter
from fewhop.training.teachers.gat import Gat
from fewhop.training.teachers.revgnn import RevGnn
from support.graphs import QUICK, plain, rows_of, small_dataset
from support.models import assert_runtimes_agree

GRAPH = nx.barabasi_albert_graph(60, 2, 0)
GRAPH.add_node("alone")
VIEW = plain(GRAPH, columns=4).view()
SCALING = Scaling(tuple(Input(column=f"x{at}") for at in range(4)))
PAIRS = torch.from_numpy(VIEW.snapshot.pairs()).long()
EDGE_INDEX = torch.cat([PAIRS, PAIRS.flip(0)], 1)


def encoded(weights, layers=1, rows=None):
    encoder = RegionEncoder(layers=layers, weights=weights)
    (inputs,) = encoder.encode(VIEW, Seeds(VIEW.live_rows() if rows is None else rows), SCALING)
    inputs = tensors(inputs, torch.device("cpu"))
    return inputs | {"edges": on_edges(inputs["source"], inputs["target"][:, None])}


def on_edges(source, target):
    return torch.stack([(source + target).sin(), (source * target).cos()], -1)


@pytest.mark.parametrize("conv", ["gcn", "sage", "gen"])
def test_reversible_gradients_equal_ordinary_ones_with_dropout_on(conv):
    torch.manual_seed(0)
    network = RevGnn(conv, (4, 16, 3), 12, 0.4, edges=2 * (conv == "gen")).double().train()
    inputs = {k: v.double() if v.is_floating_point() else v for k, v in encoded("mean").items()}
    found = []
    for network.reversible in (True, False):
        torch.manual_seed(1)
        found.append(torch.autograd.grad(network(inputs).square().sum(), [*network.parameters()]))
    assert all(gradient.any() for gradient in found[0])
    torch.testing.assert_close(*found)


def test_sparse_product_has_the_right_gradient():
    inputs = {k: v.double() if v.is_floating_point() else v for k, v in encoded("mean").items()}
    assert torch.autograd.gradcheck(Adjacency(inputs).sum, inputs["x"].requires_grad_())


@torch.no_grad()
@pytest.mark.parametrize("conv", ["gcn", "sage", "gen"])
def test_reversible_step_is_pygs_convolution(conv):
    network, inputs = (
        RevGnn(conv, (4, 8, 3), 1, 0, edges=2),
        encoded("symmetric" if conv == "gcn" else "mean"),
    )
    weights = [stack[0] for stack in network.steps]
    x, matrix = torch.nn.functional.layer_norm(inputs["x"], [4]).relu(), weights[3]
    if conv == "gcn":
        (layer := GCNConv(4, 4)).lin.weight.copy_(matrix)
    elif conv == "sage":
        (layer := SAGEConv(4, 4, bias=False)).lin_r.weight.copy_(matrix[:, :4])
        layer.lin_l.weight.copy_(matrix[:, 4:])
    else:
        (layer := GENConv(4, 4, aggr="max", num_layers=1)).mlp[0].weight.copy_(matrix)
        layer = partial(layer, edge_attr=on_edges(*EDGE_INDEX) @ weights[4].T)
    ours = network._step(inputs["x"], weights, Adjacency(inputs), None)
    torch.testing.assert_close(ours, layer(x, EDGE_INDEX))


@torch.no_grad()
def test_attention_and_filters_are_pygs_on_the_hops_that_they_reach():
    x, rows = encoded("mean")["x"], np.array([5, VIEW.row("n60")], np.int32)
    gat, expected = Gat((4, 8, 3), 2, 0.5).eval(), x
    for layer in gat.layers:
        expected = torch.nn.functional.elu(layer(expected, EDGE_INDEX))
    torch.testing.assert_close(gat.embed(encoded("symmetric", 2, rows)), expected[rows])
    for teleport in (0, 0.2):
        network = Filter((4, 8, 3), 2, 0.5, teleport).eval()
        expected = APPNP(2, teleport)(network.enter(x), EDGE_INDEX)
        torch.testing.assert_close(network.embed(encoded("symmetric", 2, rows)), expected[rows])


@torch.no_grad()
def test_graph_in_pieces_gives_the_same_answers(monkeypatch):
    inputs = encoded("symmetric")
    for network in (Gat((4, 8, 3), 2, 0), RevGnn("gen", (4, 8, 3), 2, 0, edges=2)):
        whole = network(inputs)
        with monkeypatch.context() as patch:
            patch.setattr("fewhop.training.teachers.adjacency._PIECE", 7)
            torch.testing.assert_close(network(inputs), whole)


def test_thousand_layers_export_as_a_loop():
    encoder = RegionEncoder(layers=2002, weights="mean")
    trained = Trained(RevGnn("sage", (4, 8, 3), 1001, 0).eval(), encoder, Section(), 1001)
    files = to_onnx(trained, VIEW, SCALING), to_torchscript(trained, VIEW, SCALING)
    assert max(map(len, files)) < 1.2 * sum(p.nbytes for p in trained.network.parameters())
    model, traced = Model.of(encoder, SCALING, files[0]), TorchScriptRuntime(files[1])
    check_parity("teacher", trained, model, VIEW, traced=traced)


def test_node_of_a_featureless_graph_is_known_by_its_neighbours_and_not_its_id():
    view = plain(nx.star_graph(2)).view()
    encoder = RegionEncoder(layers=1, weights="mean", signature=64)
    first, second, centre = encoder.features(view, rows_of(view, ["n1", "n2", "n0"]), SCALING)
    assert (first == second).all()
    assert (first != centre).any()


def test_region_past_its_budget_is_cut_to_it():
    encoder = RegionEncoder(layers=50, weights="mean", max_edges=40, fanout=3)
    runs = list(encoder.encode(VIEW, Seeds(VIEW.live_rows()), SCALING))
    assert len(runs) == 61
    assert 20 < max(np.count_nonzero(run["weight"]) for run in runs) <= 40


def test_clusters_cover_the_training_nodes_and_keep_most_edges():
    task, _ = make_splits(small_dataset(3000).snapshot, "transductive", 0)
    parts = list(Clusters(task, 4, 12, 0).epoch(np.random.default_rng(0)))
    seeds = np.concatenate([hops.rows[: hops.within[0]] for hops in parts])
    assert sorted(seeds) == sorted(task.train)
    assert sum(len(hops.indices) for hops in parts) > task.view.edges  # by lot, half of that


@pytest.mark.parametrize(
    "teacher",
    [
        {"kind": "revgnn", "conv": "gcn", "layers": 10, "sampled": True, "batch_size": 200},
        {"kind": "gat"},
        {"kind": "appnp", "layers": 4},
        {"kind": "sgc"},
    ],
    ids=lambda teacher: teacher["kind"],
)
def test_each_teacher_learns_teaches_epic_and_is_served(tmp_path, teacher):
    teacher = {"hidden": 16, "epochs": 40, "dropout": 0.1, "learning_rate": 0.02} | teacher
    epic = {"hidden": 32, "search_seconds": 0, "epochs": 12}
    config = QUICK | {"students": ["epic"], "teacher": teacher, "epic": epic}
    report = train(small_dataset(), tmp_path / "out", config=config)
    assert min(model.test for model in report.models.values()) > 0.75
    assert report.models["epic"].layers < report.models["teacher"].layers
    assert_runtimes_agree(tmp_path / "out")
    predictor, nodes = Predictor.open(tmp_path / "out"), ["acct-0001", {"neighbors": []}]
    for name in report.models:
        together = predictor.predict([*nodes, "acct-0002"], name).predictions
        for node, beside in zip(nodes, together, strict=False):
            (alone,) = predictor.predict([node], name).predictions
            assert alone.scores == pytest.approx(beside.scores, abs=1e-5)
