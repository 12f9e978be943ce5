import networkx as nx
import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax

from fewhop.core.encoders.csr.budget import BudgetEncoder
from fewhop.core.encoders.csr.node_inputs import node_inputs
from fewhop.core.encoders.scaling import Input, Scaling
from fewhop.core.graph.data import Seeds
from fewhop.training.engine.targets import Targets
from fewhop.training.engine.types import Teacher
from fewhop.training.nn.layers import tensors
from fewhop.training.settings import EpicSettings
from fewhop.training.students.epic import search as searching
from fewhop.training.students.epic.model import Epic, epic_loss, train_epic
from fewhop.training.students.epic.search import search
from support.graphs import plain, small_dataset
from support.models import by_pyg, setup_of

VIEW = plain(nx.gnm_random_graph(30, 50, 0)).view()
SCALING = Scaling(tuple(Input(column=f"x{at}") for at in range(3)))
SETTINGS = EpicSettings(layers=3, last_layers=2, hidden=8, scores_weight=0.7, embedding_weight=1.9)
ENCODER = BudgetEncoder(layers=3, nodes=64, fanout=30, epsilon=1e-7)
INPUTS = tensors(next(ENCODER.encode(VIEW, Seeds(VIEW.live_rows()), SCALING)), torch.device("cpu"))


@torch.no_grad()
def test_student_within_its_budget_is_the_whole_graph_network_in_pyg():
    network, pairs = Epic(3, 5, 4, SETTINGS).eval(), torch.from_numpy(VIEW.snapshot.pairs()).long()
    outputs = [torch.from_numpy(node_inputs(SCALING, VIEW, VIEW.live_rows()))]
    for at, (layer, after) in enumerate(zip(network.layers, network.after, strict=True)):
        out = after(by_pyg(layer, outputs[-1], torch.cat([pairs, pairs.flip(0)], 1)))
        outputs.append(out + outputs[-1] if at else out)
    expected = network.project(torch.cat(outputs[-2:], 1))
    unbounded = tensors(ENCODER.unbounded(VIEW, VIEW.live_rows(), SCALING), torch.device("cpu"))
    torch.testing.assert_close(network.embed(INPUTS), expected)
    torch.testing.assert_close(network.embed(unbounded), expected)


@torch.no_grad()
def test_node_with_no_edges_is_left_to_the_features():
    network, alone = Epic(3, 5, 4, SETTINGS).eval(), VIEW.degrees(Seeds(VIEW.live_rows())) == 0
    own = network.lone(torch.from_numpy(node_inputs(SCALING, VIEW, VIEW.live_rows())))
    assert torch.isclose(network(INPUTS), own).all(1).tolist() == alone.tolist()
    assert alone.any()


@torch.no_grad()
@pytest.mark.parametrize("student_first", [False, True])
def test_loss_has_the_papers_three_terms(student_first):
    network, labels = Epic(3, 5, 4, SETTINGS).eval(), torch.arange(30) % 4
    teacher, wanted, ones = torch.randn(30, 4).softmax(1), torch.randn(30, 5), torch.ones(30)

    def taught(logits):
        scores = softmax(logits.numpy(), axis=1)
        pair = (scores, teacher.numpy())[:: 1 if student_first else -1]
        return -np.log(scores[range(30), labels]).mean() + 0.7 * rel_entr(*pair).sum(1).mean()

    embedding, own = network.embed(INPUTS), node_inputs(SCALING, VIEW, VIEW.live_rows())
    expected = taught(network.classify(embedding)) + 1.9 * ((embedding - wanted) ** 2).mean().item()
    expected += taught(network.lone(torch.from_numpy(own)))  # for nodes with no edges
    settings = SETTINGS.model_copy(update={"student_first": student_first})
    targets = Targets(torch.eye(4)[labels], ones, teacher, ones, "softmax")
    assert epic_loss(network, INPUTS, targets, wanted, settings) == pytest.approx(
        expected, abs=1e-5
    )


def test_search_keeps_to_the_bound_the_given_settings_and_the_time(tmp_path, monkeypatch):
    tried = []
    monkeypatch.setattr(searching, "clock", lambda: 10.0 * len(tried))

    def trial(settings):
        tried.append(settings)
        return settings.layers / 10 + settings.embedding_weight / 100 + settings.hidden

    given = EpicSettings(max_layers=5, hidden=8, search_seconds=999, batch_size=64, epochs=1)
    best = search(given, trial, tmp_path / "long")
    assert (best.layers, best.embedding_weight, best.hidden) == (5, 4, 8)
    count = len(tried)
    assert (search(given, trial, tmp_path / "long"), len(tried)) == (best, count)
    search(given.model_copy(update={"search_seconds": 45}), trial, tmp_path / "short")
    assert len(tried) == count + 4
    slow = search(given.model_copy(update={"search_seconds": 1}), trial, tmp_path / "slow")
    assert (slow.layers, len(tried)) == (3, count + 6)


@pytest.mark.parametrize(
    ("depth", "given", "hidden", "rate"),
    [
        (4, {}, 128, 0.005),
        (5, {}, 64, 0.012),
        (5, {"learning_rate": 0.001}, 64, 0.001),
        (5, {"hidden": 8}, 8, 0.005),
    ],
)
def test_four_layers_are_narrow_but_for_what_the_user_set(tmp_path, depth, given, hidden, rate):
    setup = setup_of(small_dataset().snapshot, tmp_path, {"epic": {"epochs": 1, **given}})
    classes = setup.data.kind.outputs

    def undecided(view, rows):
        return np.full((len(rows), classes), 1 / classes, np.float32)

    settings = train_epic(setup, Teacher(undecided, depth, None, own=True)).settings
    assert (settings.layers, settings.hidden, settings.learning_rate) == (depth - 1, hidden, rate)
