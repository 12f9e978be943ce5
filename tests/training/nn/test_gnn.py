import networkx as nx
import numpy as np
import onnxruntime
import pytest
import torch

from fewhop.core import FewhopError
from fewhop.core.encoders.csr.subgraph import SubgraphEncoder
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.graph.data import Seeds
from fewhop.core.inference.model import Model
from fewhop.training.engine.types import Trained
from fewhop.training.export import check_parity, to_onnx
from fewhop.training.nn.gnn import LAYERS, Gnn
from fewhop.training.nn.layers import Dropout
from support.graphs import plain
from support.models import by_pyg

SCALING = Scaling(tuple(Input(column=f"x{at}") for at in range(3)))


@pytest.fixture(scope="module")
def view():
    graph = nx.barabasi_albert_graph(4000, 8, seed=0)
    graph.add_nodes_from(["alone", "also alone"])
    return plain(graph).view()


@pytest.mark.parametrize(("kind", "layers"), [("sage", 1), ("sage", 3), ("gcn", 3)])
def test_exported_teacher_gives_what_pyg_gives_on_the_whole_graph(view, kind, layers):
    torch.manual_seed(0)
    network = Gnn(kind, [3, *[16] * (layers - 1), 4], 0.5, batch_norm=True).eval()
    trained = Trained(network, SubgraphEncoder(layers=layers, weights=LAYERS[kind].weights), None)
    exported = to_onnx(trained, view, SCALING)
    model = Model.of(trained.encoder, SCALING, exported)
    indptr, indices, _, features, _ = view.snapshot.arrays
    edge_index = torch.tensor(np.stack([indices, np.repeat(range(view.rows), np.diff(indptr))]))
    with torch.no_grad():
        x = torch.tensor(features)
        for layer, after in zip(network.layers, [*network.between, lambda x: x], strict=True):
            x = after(by_pyg(layer, x, edge_index))
        expected = x.softmax(1).numpy()

    rows = view.live_rows()[np.argsort(np.diff(indptr))]
    for probe in (rows[:1], rows[-1:], rows[::571], rows):
        np.testing.assert_allclose(model.score(view, Seeds(probe))[0], expected[probe], atol=1e-5)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 4  # where a ScatterND would race
    (inputs,) = trained.encoder.encode(view, Seeds(rows), SCALING)
    (threaded,) = onnxruntime.InferenceSession(exported, options).run(["scores"], inputs)
    np.testing.assert_allclose(threaded, expected[rows], atol=1e-5)
    assert __file__.partition("tests")[0].encode() not in exported

    check_parity("teacher", trained, model, view)
    network.layers[-1].conv.reset_parameters()
    with pytest.raises(FewhopError, match="differs from the trained one"):
        check_parity("teacher", trained, model, view)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    out = Dropout(0.3)(torch.ones(999, 101))
    assert (out == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert out.mean() == pytest.approx(1, abs=0.01)
