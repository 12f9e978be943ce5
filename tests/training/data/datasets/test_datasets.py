import gzip
import os
import pickle
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.io import read_planetoid_data

from fewhop.core import FewhopError
from fewhop.core.graph.layers import LABEL, STATE, State
from fewhop.core.graph.view import View
from fewhop.training import Dataset
from fewhop.training.data.datasets import ogb_files
from support.ogb import write_proteins


def counts(snapshot):
    states = np.bincount(snapshot.arrays.labels[:, STATE])[State.TRAIN : State.TEST + 1]
    return snapshot.nodes, snapshot.edges, len(snapshot.classes), *states.tolist()


@pytest.mark.parametrize("name", ["Cora", "CiteSeer", "PubMed"])
def test_planetoid_set_is_what_pyg_reads(data_dir, name):
    theirs = read_planetoid_data(str(data_dir / "planetoid" / name / "raw"), name)
    ours = Dataset.load(name, data_dir)._snapshot
    assert ours.fingerprint == Dataset.from_pyg(theirs)._snapshot.fingerprint
    assert ours.edges == theirs.num_edges // 2
    np.testing.assert_array_equal(ours.arrays.features, theirs.x)
    test = ours.arrays.labels[:, STATE] == State.TEST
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
    assert counts(Dataset.load(name, data_dir)._snapshot) == published


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder that is served over HTTP on loopback, and its URL."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (root := tmp_path / "mirror").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield root, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_set_is_downloaded_whole_and_once(data_dir, mirror, monkeypatch, cache):
    root, url = mirror
    monkeypatch.setattr(Planetoid, "url", url)
    shutil.copytree(data_dir / "planetoid/Cora/raw", root, dirs_exist_ok=True)
    (root / "ind.cora.test.index").rename(root / "held back")
    with pytest.raises(FewhopError, match=r"could not be downloaded.*--data-dir"):
        Dataset.load("cora")
    assert not list(cache.rglob("ind.*"))
    (root / "held back").rename(root / "ind.cora.test.index")
    with ThreadPoolExecutor(2) as pool:  # as torchrun's processes ask
        assert [each._snapshot.nodes for each in pool.map(Dataset.load, ["cora"] * 2)] == [2708] * 2
    shutil.rmtree(root)
    assert Dataset.load("cora")._snapshot.nodes == 2708


def test_ogb_archive_is_downloaded_and_read(mirror, monkeypatch):
    root, url = mirror
    tables = {
        "raw/edge": "0,1\n2,1\n",
        "raw/node-feat": "0.5,1\n2,3\n4,5\n",
        "raw/node-label": "10\n2\n10\n",
        **{f"split/sales_ranking/{p}": f"{n}\n" for n, p in enumerate(["train", "valid", "test"])},
    }
    with zipfile.ZipFile(root / "products.zip", "w") as archive:
        for name, text in tables.items():
            archive.writestr(f"products/{name}.csv.gz", gzip.compress(text.encode()))
    assert ogb_files.archive_url("ogbn-products").endswith("/products.zip")
    monkeypatch.setattr(ogb_files, "archive_url", lambda _: f"{url}/products.zip")
    snapshot = Dataset.load("ogbn-products")._snapshot
    assert (counts(snapshot), snapshot.classes) == ((3, 2, 2, 1, 1, 1), ("10", "2"))
    assert snapshot.arrays.features[0].tolist() == [0.5, 1]


def test_proteins_has_edge_features_and_their_means_on_its_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(ogb_files, "_CHUNK_ROWS", 100)
    raw = write_proteins(tmp_path) / "raw"
    edges, values, flags = (
        np.loadtxt(raw / f"{name}.csv.gz", np.float32, delimiter=",")
        for name in ("edge", "edge-feat", "node-label")
    )
    dataset = Dataset.load("ogbn-proteins", tmp_path)
    view = View.of(graph := dataset._snapshot)
    assert (dataset._metric, dataset.warnings, graph.multilabel) == ("roc_auc", (), True)
    assert (graph.edges, *counts(graph)[3:]) == (len(edges), 180, 60, 60)
    np.testing.assert_array_equal(view.edge_values(*edges.T.astype(np.int32)), values)
    for row, features in enumerate(graph.arrays.features):
        np.testing.assert_allclose(features, values[(edges == row).any(1)].mean(0), 1e-5)
        assert sorted(map(int, view.label(row))) == np.flatnonzero(flags[row]).tolist()
    assert ogb_files.archive_url("ogbn-proteins").endswith("/proteins.zip")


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
    assert (dataset._snapshot.edges, dataset._snapshot.arrays.labels[1, LABEL]) == (1, -1)
    assert dataset.warnings == ("1 edges from a node to itself were left out.",)


def test_pyg_edge_features_are_averaged_over_both_directions():
    edges = torch.tensor([[0, 1, 2], [1, 0, 1]])
    values = torch.tensor([[1, torch.nan], [2, 4], [5, 6]])
    dataset = Dataset.from_pyg(Data(edge_index=edges, edge_attr=values, y=torch.tensor([1, 0, 0])))
    view = View.of(dataset._snapshot)
    assert view.schema.edge_columns == ("e0", "e1")
    assert view.edge_values(*edges.numpy()).tolist() == [[1.5, 4], [1.5, 4], [5, 6]]
    assert dataset.warnings == ("1 edge feature values are NaN, and count as missing.",)


def test_demo_has_uneven_degrees_and_edges_that_tell_of_the_class():
    indptr, indices, _, _, labels = Dataset.load("demo")._snapshot.arrays
    degrees = np.diff(indptr)
    assert degrees.min() == 0
    assert degrees.max() > 15 * np.median(degrees)
    assert 0.7 < (np.repeat(labels[:, LABEL], degrees) == labels[indices, LABEL]).mean() < 0.9
