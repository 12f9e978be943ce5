import numpy as np
import pytest

from fewhop.core.graph.layers import STATE, State
from fewhop.training.data.splits import make_splits
from support.graphs import Plain, small_dataset

GRAPH = small_dataset()._snapshot


@pytest.mark.parametrize(
    ("protocol", "hidden", "unseen"),
    [("inductive", 60, 60), ("transductive", 0, 0), ("strict", 420, 300)],
)
def test_training_sees_nothing_of_a_hidden_node(protocol, hidden, unseen):
    task, eval_data = make_splits(GRAPH, protocol, seed=0)
    assert (600 - len(task.seen), len(eval_data.unseen)) == (hidden, unseen)
    assert not np.isin(eval_data.unseen, task.seen).any()
    seen = set(map(eval_data.view.id, task.seen.tolist()))
    whole, shown = Plain.of(eval_data.view).graph, Plain.of(task.view).graph
    assert set(map(frozenset, shown.edges)) == set(map(frozenset, whole.subgraph(seen).edges))
    assert all(shown.nodes[n] == {"features": {}, "label": None} for n in set(whole) - seen)


def test_training_gets_no_test_label_and_distils_on_no_validation_node():
    task, _ = make_splits(GRAPH, "transductive", seed=0)
    assert (task.codes[GRAPH.arrays.labels[:, STATE] == State.TEST] == -1).all()
    assert not np.isin(task.valid, task.distil).any()


def test_seed_chooses_the_unseen_nodes():
    first, again, other = (
        make_splits(GRAPH, "inductive", seed)[1].unseen.tolist() for seed in (1, 1, 2)
    )
    assert first == again != other
