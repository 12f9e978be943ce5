import numpy as np
import pytest
from scipy.sparse import csr_array

from fewhop.core import FewhopError
from fewhop.core.graph.layouts import view_of
from fewhop.training import Dataset

EDGES, X = np.array([[0, 1, 2], [1, 2, 3]]), np.arange(10.0).reshape(5, 2)
MASKS = {
    "train_mask": np.array([1, 1, 0, 0, 0], bool),
    "val_mask": np.array([0, 0, 1, 0, 0], bool),
    "test_mask": np.array([0, 0, 0, 1, 1], bool),
}
CLEAN = {"edge_index": EDGES, "x": X, "y": np.array([0, 1, 0, 1, 1]), **MASKS}


def sparse(prefix, matrix):
    return {f"{prefix}_{p}": getattr(matrix, p) for p in ("data", "indices", "indptr", "shape")}


@pytest.fixture
def load(tmp_path):
    def save_and_load(**changes):
        arrays = {name: a for name, a in (CLEAN | changes).items() if a is not None}
        np.savez(tmp_path / "graph.npz", **arrays)
        return Dataset.load(tmp_path / "graph.npz").snapshot

    return save_and_load


@pytest.mark.parametrize(
    "changes",
    [
        {"edge_index": EDGES.T},
        {"edge_index": np.hstack([EDGES, EDGES[::-1]]).astype(float)},
        {"edge_index": None, "Edges": EDGES.T.astype(np.uint8)},
        {"edge_index": None, **sparse("adj", csr_array((np.ones(3), tuple(EDGES)), (5, 5)))},
        {"x": None, "X": np.asfortranarray(X).astype(">i2")},
        {"x": None, **sparse("attr", csr_array(X))},
        {"y": None, "labels": CLEAN["y"][:, None].astype(float)},
        {"y": CLEAN["y"].astype("S")},
        {"train_mask": None, "train_idx": [1, 0]},
        {"val_mask": None, "valid_mask": MASKS["val_mask"].astype(int)},
        {name: np.stack([mask, ~mask]) for name, mask in MASKS.items()},
        {"ids": np.arange(5)},
        {"edge_attr_matrix": np.array([{}] * 3), "edge_attr_names": ["a"]},
    ],
)
def test_other_ways_to_save_a_graph_give_the_same_graph(load, changes):
    assert load(**changes).fingerprint == load().fingerprint


@pytest.mark.parametrize(
    ("changes", "columns"),
    [
        ({"edge_attr": X[:3]}, ("e0", "e1")),
        ({"edge_index": EDGES.T, "edge_features": X[:3, 0].astype(int)}, ("e0",)),
    ],
)
def test_edge_features_stay_with_their_edges(load, changes, columns):
    view = view_of(load(**changes))
    assert view.feature_schema.edge_columns == columns
    np.testing.assert_array_equal(view.edge_values(*EDGES[::-1]), X[:3, : len(columns)])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edge_index": EDGES + 2}, "node 5 is in edges, but nodes are numbered 0 to 4"),
        ({"edge_index": None}, "it has no edges"),
        ({"x": X[:4]}, r"shape \(4, 2\), but there are 5 labels"),
        ({"x": X * 1e39}, 'feature 1 of node "0" is beyond'),
        ({"x": None, "my_feats": X}, "my_feats looks like features"),
        ({"y": X[:, 0] / 3}, "not whole numbers"),
        ({"y": np.array([{}] * 5)}, "holds Python objects"),
        ({"labels": CLEAN["y"]}, "both y and labels"),
        ({"val_mask": MASKS["train_mask"]}, "in another split too"),
        ({"val_mask": None, "idx_val": [2]}, "idx_val looks like a split"),
        ({"ids": list("abcda")}, 'the id "a" is used twice'),
        ({"edge_attr": X}, r"edge features have shape \(5, 2\), but there are 3 edges"),
        ({"edge_attr": X[:3] * 1e39}, "feature 1 of edge 0 is beyond"),
        ({"edge_attr": list("abc")}, "edge features must hold numbers"),
    ],
)
def test_graph_that_could_be_misread_is_refused(load, changes, message):
    with pytest.raises(FewhopError, match=message):
        load(**changes)
