import os
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.io import savemat
from torch_geometric.data import Data
from torch_geometric.io import read_planetoid_data

from fewhop.core import FewhopError
from fewhop.core.graph.csr.layers import LABEL, STATE
from fewhop.core.graph.layouts import view_of
from fewhop.core.schema.task import Split
from fewhop.training import Dataset
from fewhop.training.data.sources.public import ogb_files
from support.ogb import write_proteins


def counts(snapshot):
    states = np.bincount(snapshot.arrays.labels[:, STATE])[Split.TRAIN : Split.TEST + 1]
    return snapshot.nodes, snapshot.edges, len(snapshot.classes), *states.tolist()


@pytest.mark.parametrize("name", ["Cora", "CiteSeer", "PubMed"])
def test_planetoid_set_is_what_pyg_reads(data_dir, name):
    theirs = read_planetoid_data(str(data_dir / "planetoid" / name / "raw"), name)
    ours = Dataset.load(name, data_dir).snapshot
    assert ours.fingerprint == Dataset.from_pyg(theirs).snapshot.fingerprint
    assert ours.edges == theirs.num_edges // 2
    np.testing.assert_array_equal(ours.arrays.features, theirs.x)
    test = ours.arrays.labels[:, STATE] == Split.TEST
    labels = [int(ours.classes[code]) for code in ours.arrays.labels[test, LABEL]]
    assert labels == theirs.y[theirs.test_mask].tolist()


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("ogbn-arxiv", (169_343, 1_157_799, 40, 90_941, 29_799, 48_603)),
        ("cora-ml", (2_995, 8_158, 7, 898, 600, 1_497)),
    ],
)
def test_public_set_has_its_published_size(data_dir, name, published):
    assert counts(Dataset.load(name, data_dir).snapshot) == published


def test_proteins_has_edge_features_and_their_means_on_its_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(ogb_files, "_CHUNK_ROWS", 100)
    raw = write_proteins(tmp_path) / "raw"
    edges, values, flags = (
        np.loadtxt(raw / f"{name}.csv.gz", np.float32, delimiter=",")
        for name in ("edge", "edge-feat", "node-label")
    )
    dataset = Dataset.load("ogbn-proteins", tmp_path)
    view = view_of(graph := dataset.snapshot)
    assert (dataset.metric, dataset.warnings, graph.multilabel) == ("roc_auc", (), True)
    assert (graph.edges, *counts(graph)[3:]) == (len(edges), 180, 60, 60)
    np.testing.assert_array_equal(view.edge_values(*edges.T.astype(np.int32)), values)
    for row, features in enumerate(graph.arrays.features):
        np.testing.assert_allclose(features, values[(edges == row).any(1)].mean(0), 1e-5)
        assert sorted(map(int, view.label(row))) == np.flatnonzero(flags[row]).tolist()


@pytest.mark.parametrize("rows", [2, 5000])
def test_proteins_whose_features_do_not_fit_its_edges_is_refused(tmp_path, rows):
    np.savetxt(write_proteins(tmp_path) / "raw/edge-feat.csv.gz", np.ones((rows, 8)), "%d", ",")
    with pytest.raises(FewhopError, match=f"edge-feat.csv.gz has {rows:,} rows, but"):
        Dataset.load("ogbn-proteins", tmp_path)


def test_pickle_in_a_data_directory_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (raw := tmp_path / "Cora/raw").mkdir(parents=True)
    for part in ("y", "graph"):
        (raw / f"ind.cora.{part}").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(FewhopError, match="not plain data"):
        Dataset.load("cora", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_pyg_graph_is_made_undirected_and_simple_and_says_what_it_dropped():
    edges = torch.tensor([[0, 1, 0, 2], [1, 0, 1, 2]])
    dataset = Dataset.from_pyg(Data(edge_index=edges, y=torch.tensor([1, -1, 0])))
    assert (dataset.snapshot.edges, dataset.snapshot.arrays.labels[1, LABEL]) == (1, -1)
    assert dataset.warnings == ("1 edges from a node to itself were left out.",)


def test_pyg_edge_features_are_averaged_over_both_directions():
    edges = torch.tensor([[0, 1, 2], [1, 0, 1]])
    values = torch.tensor([[1, torch.nan], [2, 4], [5, 6]])
    dataset = Dataset.from_pyg(Data(edge_index=edges, edge_attr=values, y=torch.tensor([1, 0, 0])))
    view = view_of(dataset.snapshot)
    assert view.feature_schema.edge_columns == ("e0", "e1")
    assert view.edge_values(*edges.numpy()).tolist() == [[1.5, 4], [1.5, 4], [5, 6]]
    assert dataset.warnings == ("1 edge feature values are NaN, and count as missing.",)


def test_demo_has_uneven_degrees_and_edges_that_tell_of_the_class():
    indptr, indices, _, _, labels = Dataset.load("demo").snapshot.arrays
    degrees = np.diff(indptr)
    assert degrees.min() == 0
    assert degrees.max() > 15 * np.median(degrees)
    assert 0.7 < (np.repeat(labels[:, LABEL], degrees) == labels[indices, LABEL]).mean() < 0.9


def ring(**attributes):
    n = torch.arange(10)
    return Data(**{"edge_index": torch.stack([n, (n + 1) % 10]), "y": n % 2} | attributes)


@pytest.mark.parametrize("kind", [torch.bfloat16, torch.float8_e4m3fn])
def test_pyg_numbers_that_numpy_lacks_are_read(kind):
    x = torch.arange(10.0)[:, None]
    graph = Dataset.from_pyg(ring(x=x.to(kind), y=(x % 2).to(kind))).snapshot
    assert (graph.arrays.features.tolist(), graph.classes) == (x.tolist(), ("0", "1"))


@pytest.mark.parametrize("form", ["{}_idx", "idx_{}", "{}_index", None])
def test_pyg_split_is_followed_under_its_usual_names(form):
    split = dict(zip(("train", "valid", "test"), torch.arange(10).split([7, 2, 1]), strict=True))
    given = {form.format(part): split[part] for part in split} if form else {"split_idx": split}
    dataset = Dataset.from_pyg(ring(**given))
    assert (counts(dataset.snapshot)[3:], dataset.warnings) == ((7, 2, 1), ())


def test_what_a_pyg_graph_or_a_mat_file_holds_besides_is_named(tmp_path):
    others = {"training_nodes": torch.arange(3), "edge_weight": torch.ones(10), "name": "ring"}
    dataset = Dataset.from_pyg(ring(**others))
    assert 'Left out "edge_weight", "training_nodes".' in dataset.warnings[0]
    savemat(tmp_path / "g.mat", {"A": 1 - np.eye(3), "y": [0, 1, 0], "train_idx": [1]})
    assert 'Left out "train_idx"' in Dataset.load(tmp_path / "g.mat").warnings[0]


def test_pyg_node_with_an_unknown_class_has_no_label():
    y = torch.tensor([[1, 1], [0, 0], [1, torch.nan], [-1, 0], [0, 1]]).repeat(2, 1)
    dataset = Dataset.from_pyg(ring(y=y))
    labels = list(map(view_of(dataset.snapshot).label, range(5)))
    assert [each if each is None else len(each) for each in labels] == [2, 0, None, None, 1]
    assert "Left out the labels of 4 nodes" in dataset.warnings[0]


def test_gap_among_labels_of_text_is_no_class():
    assert Dataset.from_pyg(ring(y=["a", "b", np.nan, "a", "b"] * 2)).snapshot.classes == (
        "a",
        "b",
    )


def test_tensors_in_a_frame_keep_their_digits():
    nodes = pd.DataFrame({"id": [0, 1]})
    nodes["x"] = pd.Series([torch.tensor([0.123456, 1]), torch.tensor([2.0, 3])], dtype=object)
    features = Dataset.from_tables(None, nodes).snapshot.arrays.features
    assert features[0, 0] == np.float32(0.123456)
