"""Generated graphs in the layout of OGB's raw files."""

from pathlib import Path

import numpy as np


def write_proteins(data_dir, nodes=300):
    """Write a small `ogbn-proteins` under `data_dir`, and return its folder.

    Edges join nodes at random, so only their 8 features tell of the labels: each of the 112 is a
    threshold on a mix of the means of a node's edge features.
    """
    random = np.random.default_rng(0)
    sources = np.repeat(np.arange(nodes), 4)
    targets = (sources + random.integers(1, nodes, len(sources))) % nodes
    edges = np.unique(np.sort(np.stack([sources, targets], 1)), axis=0)
    noise = random.random((len(edges), 8))
    values = (0.4 * random.random((nodes, 8))[edges].sum(1) + 0.2 * noise).round(3)
    means = np.stack([values[(edges == node).any(1)].mean(0) for node in range(nodes)])
    mixes = means @ random.normal(size=(8, 112))
    cuts = np.diag(np.quantile(mixes, random.uniform(0.5, 0.85, 112), axis=0))
    species = np.searchsorted([0.6, 0.8], np.arange(nodes) / nodes, "right")
    tables = {
        "raw/edge": edges,
        "raw/edge-feat": values,
        "raw/node-label": mixes > cuts,
        "raw/node_species": species,
        "raw/num-node-list": [nodes],
        "raw/num-edge-list": [len(edges)],
    }
    return _write(Path(data_dir) / "ogb" / "ogbn_proteins", tables, "species", species)


def write_classes(data_dir, name, split, sizes):
    """Write a small set of one class to a node, such as `ogbn-arxiv`, and return its folder.

    `sizes` has, for each class, its numbers of training, validation and test nodes. A node's class
    shifts its features a little, so a model is often right, but far from always.
    """
    random = np.random.default_rng(0)
    cells = random.permutation(np.repeat(np.arange(np.size(sizes)), np.ravel(sizes)))
    labels, parts = np.divmod(cells, 3)
    edges = random.integers(len(labels), size=(3 * len(labels), 2))
    features = random.normal(size=(len(sizes), 6))[labels] + random.normal(size=(len(labels), 6))
    tables = {"raw/edge": edges, "raw/node-feat": features, "raw/node-label": labels}
    return _write(Path(data_dir) / "ogb" / f"ogbn_{name}", tables, split, parts)


def _write(folder, tables, split, parts):
    for number, part in enumerate(("train", "valid", "test")):
        tables[f"split/{split}/{part}"] = np.flatnonzero(parts == number)
    for name, table in tables.items():
        (path := folder / f"{name}.csv.gz").parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, table, "%.3f" if name.endswith("feat") else "%d", ",")
    return folder
