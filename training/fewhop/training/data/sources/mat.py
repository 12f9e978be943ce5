"""Graphs in MATLAB files, as the multi-label collections and the fraud sets publish them."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError
from scipy.sparse import csr_array, issparse

from fewhop.core.errors import listed
from fewhop.training.data.sources.arrays import Arrays

_NAMES = {
    "edges": ("network", "adj", "a", "homo"),
    "labels": ("group", "label", "labels", "y"),
    "features": ("features", "attributes", "x"),
}


def read_mat(path: Path) -> Arrays:
    """Read a MATLAB file. It raises ValueError if that holds no graph."""
    try:
        with path.open("rb") as file:
            found = {k.lower(): v for k, v in loadmat(file).items() if not k.startswith("__")}
    except (MatReadError, NotImplementedError, TypeError, IndexError) as error:
        raise ValueError("it is not a MATLAB file of version 7 or earlier") from error

    held = listed(found)

    def one(what: str) -> Any:
        value: Any = next((found.pop(name) for name in _NAMES[what] if name in found), None)
        if value is None and what != "features":
            names = " or ".join(_NAMES[what])
            raise ValueError(f"it has no {what}. Save them as {names}; it holds {held}")
        return value.toarray() if what != "edges" and issparse(value) else value

    labels = one("labels")
    edges = np.stack(csr_array(one("edges")).nonzero())
    features = one("features")
    return Arrays(edges, labels[0] if len(labels) == 1 else labels, features, unread=sorted(found))
