"""How far students trust their teacher, and what a graph with weak features is given."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch_geometric.data import Data
from torch_geometric.utils import from_networkx

from fewhop.core import Predictor
from fewhop.core.encoders.csr.embedding import EmbeddingEncoder
from fewhop.core.graph.layouts import view_of
from fewhop.training import Dataset, train
from fewhop.training.data.splits import make_splits, with_every_label
from fewhop.training.engine.types import Teacher
from fewhop.training.nn.layers import tensors
from fewhop.training.students.context import train_context
from fewhop.training.teachers import structure
from fewhop.training.teachers.assistants import with_assistants
from fewhop.training.teachers.train import train_teacher
from support.models import setup_of

GRAPH = nx.planted_partition_graph(4, 60, 0.2, 0.02, seed=0)
CLASSES = np.arange(240) // 60


def communities(columns=0, labels=CLASSES):
    """Four clear communities, whose features are noise."""
    data = from_networkx(GRAPH)
    data.y = torch.tensor(labels)
    if columns:
        data.x = torch.randn(240, columns, generator=torch.Generator().manual_seed(0))
    return Dataset.from_pyg(data)


def saying(classes):
    scores = np.eye(4, dtype=np.float32)[classes] * 0.8 + 0.05
    return Teacher(lambda _, rows: scores[rows], 2, None, own=True)


def taught(setup, teacher):
    return teacher.scores(setup.data.view, setup.data.distil_examples)


def right(setup, teacher):
    return np.mean(taught(setup, teacher).argmax(1) == CLASSES[setup.data.distil_examples])


@pytest.fixture
def setup(tmp_path):
    return setup_of(communities(2).snapshot, tmp_path, {})


def test_teacher_that_is_always_wrong_is_not_trusted_at_all(setup):
    assisted = with_assistants(setup, saying((CLASSES + 1) % 4), None)
    assert "the teacher" not in assisted.weights
    assert right(setup, assisted) > 0.95


def test_teacher_that_knows_what_the_edges_do_not_is_followed_exactly(tmp_path):
    labels = np.random.default_rng(0).integers(4, size=240)
    setup, teacher = setup_of(communities(2, labels).snapshot, tmp_path, {}), saying(labels)
    assisted = with_assistants(setup, teacher, None)
    np.testing.assert_array_equal(taught(setup, assisted), taught(setup, teacher))


@pytest.mark.parametrize(
    ("own", "given", "is_followed"),
    [(True, False, True), (False, None, True), (False, True, False)],
)
def test_brought_teacher_is_followed_unless_the_setting_says(tmp_path, own, given, is_followed):
    setup = setup_of(communities(2).snapshot, tmp_path, {"assistants": given})
    wrong = replace(saying((CLASSES + 1) % 4), own=own)
    assert (right(setup, with_assistants(setup, wrong, None)) == 0) == is_followed


def test_teacher_with_no_scores_for_the_validation_nodes_is_left_alone(setup):
    scores = saying((CLASSES + 1) % 4).scores(None, np.arange(240))
    scores[setup.data.valid] = np.nan
    teacher = Teacher(lambda _, rows: scores[rows], 2, None, own=True)
    assert right(setup, with_assistants(setup, teacher, None)) == 0


def test_refit_keeps_the_weights_that_held_out_nodes_chose(setup):
    first = with_assistants(setup, saying((CLASSES + 1) % 4), None)
    data = with_every_label(*make_splits(communities(2).snapshot, "inductive", 0))
    flawless = replace(saying(CLASSES), weights=first.weights)
    assert with_assistants(replace(setup, data=data), flawless, None).weights == first.weights


def test_students_of_a_graph_with_no_features_learn_what_its_teacher_missed(tmp_path):
    setup = setup_of(communities().snapshot, tmp_path, {"teacher": {"epochs": 1}})
    teacher = train_teacher(setup)
    assert right(setup, teacher) < right(setup, with_assistants(setup, teacher, None)) > 0.9


def test_propagation_is_near_its_dense_solution(tmp_path):
    data = setup_of(communities().snapshot, tmp_path, {"protocol": "transductive"}).data
    adjacency = nx.to_numpy_array(GRAPH)
    scale = (adjacency.sum(1) + 1) ** -0.5
    matrix, labels = scale[:, None] * adjacency * scale, np.zeros((240, 4))
    labels[data.train, CLASSES[data.train]] = 1
    received = (matrix @ np.linalg.solve(np.eye(240) - 0.9 * matrix, labels))[data.valid]
    found = structure.label_propagation(data)(data.view, data.valid)
    np.testing.assert_allclose(found, received / received.sum(1, keepdims=True), atol=0.01)


def test_model_on_the_embedding_is_a_logistic_regression(setup):
    data, view = setup.data, setup.data.csr_view
    embed = EmbeddingEncoder(nodes=view.nodes).embed
    theirs = LogisticRegression(C=10).fit(embed(view, data.train), CLASSES[data.train])
    found = structure.instant_embedding(data)(view, data.valid)
    np.testing.assert_allclose(found, theirs.predict_proba(embed(view, data.valid)), atol=0.03)


def test_weak_features_drag_down_neither_the_served_teacher_nor_epic(tmp_path):
    config = {"students": ["epic"], "teacher": {"layers": 2, "hidden": 16, "epochs": 40}}
    config["epic"] = {"hidden": 16, "epochs": 20, "learning_rate": 0.02}
    train(communities(2), tmp_path / "out", config=config)
    test = make_splits(communities(2).snapshot, "inductive", 0)[1].test
    with Predictor.open(tmp_path / "out") as predictor:
        for name in ("teacher", "epic"):
            found = predictor.predict(test.tolist(), name).predictions
            assert np.mean(np.array([int(each.label) for each in found]) == CLASSES[test]) > 0.85


def grown(count):
    """Communities of 30 with weak features. Each node has a stray edge to one of the first 1,500,
    which alone have labels."""
    random, nodes = np.random.default_rng(0), np.arange(3_000)
    classes = nodes // 30 % 5
    x = 0.9 * np.eye(5)[classes] + random.normal(size=(len(nodes), 5))
    near = nodes // 30 * 30 + random.integers(30, size=(2, len(nodes)))
    edges = np.stack([np.tile(nodes, 3), np.append(near, random.integers(1_500, size=len(nodes)))])
    data = Data(
        x=torch.tensor(x[:count], dtype=torch.float32),
        edge_index=torch.tensor(edges[:, (edges < count).all(0)]),
        y=torch.tensor(np.where(nodes < 1_500, classes, -1)[:count]),
    )
    return Dataset.from_pyg(data).snapshot


def test_models_that_lean_on_position_still_read_new_communities_by_their_features(tmp_path):
    first, later, newcomers = grown(1_500), view_of(grown(3_000)), np.arange(1_500, 3_000)

    def setup_with(signature):
        teacher = {"layers": 2, "hidden": 32, "epochs": 80, "signature": signature}
        context = {"hidden": 64, "learning_rate": 0.02}
        return setup_of(first, tmp_path, {"teacher": teacher, "context": context})

    def on_newcomers(model):
        runs = model.encoder.encode(later, later.seeds(newcomers, 0), setup.scaling)
        found = torch.cat([model.network(tensors(run, "cpu")).argmax(1) for run in runs])
        return np.mean(found.numpy() == newcomers // 30 % 5)

    unsigned = train_teacher(setup := setup_with(signature=0))
    signed = train_teacher(setup_with(signature=256))
    student = train_context(setup, with_assistants(setup, unsigned, None))
    for model in (signed.served, student):
        assert model.fitted.valid_score > unsigned.served.fitted.valid_score
        assert on_newcomers(model) > on_newcomers(unsigned.served) - 0.1
