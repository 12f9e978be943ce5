"""A graph in the likeness of ogbn-products: skewed degrees, communities, and noisy features."""

from pathlib import Path

import numpy as np

NODES, EDGES, FEATURES, CLASSES = 2_400_000, 62_000_000, 100, 47
_COMMUNITY, _INSIDE, _ALIKE, _SIGNAL = 400, 0.8, 0.75, 0.17
_SPLITS = {"train": 0.08, "val": 0.02, "test": 0.1}


def write(path: Path, share: float) -> None:
    """With `share` of the nodes and edges, as an .npz file. Rows are in no useful order."""
    nodes, edges, random = int(share * NODES), int(share * EDGES), np.random.default_rng(0)
    weights = np.minimum(random.lognormal(0, 1.1, nodes), 400)
    ends = np.concatenate([[0], weights.cumsum()])
    # Until they are shuffled, a community is a run of nodes.
    bounds = np.unique([0, nodes, *random.integers(nodes, size=nodes // _COMMUNITY)])
    community = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    low, high = ends[bounds[:-1]], ends[bounds[1:]]

    def pairs(count: int) -> np.ndarray:
        source = np.repeat(np.arange(nodes), random.multinomial(count, weights / ends[-1]))
        far, own = random.random(count) > _INSIDE, community[source]
        drawn = random.uniform(np.where(far, 0, low[own]), np.where(far, ends[-1], high[own]))
        target = np.minimum(ends.searchsorted(drawn, "right") - 1, nodes - 1)
        return (np.minimum(source, target) * nodes + np.maximum(source, target))[source != target]

    keys = np.empty(0, np.int64)
    while len(keys) < 0.999 * edges:
        keys = np.sort(np.concatenate([keys, pairs(edges - len(keys))]))
        keys = keys[np.diff(keys, prepend=-1) > 0]

    popularity = random.dirichlet(np.ones(CLASSES))
    usual, other = (random.choice(CLASSES, size, p=popularity) for size in (len(low), nodes))
    row = random.permutation(nodes).astype(np.int32)
    labels = np.empty(nodes, np.int64)
    labels[row] = np.where(random.random(nodes) < _ALIKE, usual[community], other)
    features = random.standard_normal((nodes, FEATURES), np.float32)
    features += (_SIGNAL * random.standard_normal((CLASSES, FEATURES), np.float32))[labels]
    part = np.searchsorted(np.cumsum(list(_SPLITS.values())), random.random(nodes))
    np.savez(
        path,
        edges=np.stack([row[keys // nodes], row[keys % nodes]], 1),
        node_features=features,
        node_labels=np.where(part < len(_SPLITS), labels, -1),
        **{f"{name}_masks": part == at for at, name in enumerate(_SPLITS)},
    )
