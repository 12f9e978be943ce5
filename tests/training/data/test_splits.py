import re

import numpy as np
import pytest

from fewhop.core.schema.task import Split
from fewhop.training.data.splits import make_splits
from support.graphs import Plain, small_dataset
from support.tables import read

GRAPH = small_dataset().snapshot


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
    assert (task.codes[GRAPH.examples().split == Split.TEST] == -1).all()
    assert not np.isin(task.valid, task.distil_examples).any()


def test_seed_chooses_the_unseen_nodes():
    first, again, other = (
        make_splits(GRAPH, "inductive", seed)[1].unseen.tolist() for seed in (1, 1, 2)
    )
    assert first == again != other


def test_split_by_time_shows_each_stage_only_the_nodes_of_its_time(tmp_path):
    days = {f"n{day:02d}": day for day in range(30)}
    rows = (f"{node},{day},{'' if day % 3 else 'ab'[day % 2]}\n" for node, day in days.items())
    edges = "".join(f"{node} {other}\n" for node in days for other in ("shop", "n00"))
    dataset = read(tmp_path, edges, "id,day,label\n" + "".join(rows), split="day")
    assert re.search(r"overstate .* with graph.* 1 node with no time", "".join(dataset.warnings))
    task, scored = make_splits(dataset.snapshot, "inductive", 0, periods=dataset.periods)
    for view, last in ((task.view, 15), (task.valid_view, 21), (scored.view, 29)):
        assert set(Plain.of(view).graph["shop"]) == {node for node in days if days[node] <= last}
    assert list(map(scored.view.id, task.distil_examples.tolist())) == [*list(days)[:16], "shop"]
    assert scored.unseen.tolist() == scored.test.tolist() == [24, 27]
