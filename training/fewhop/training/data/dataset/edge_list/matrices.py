"""Features that come as no table: a matrix, or JSON that maps each id to its feature ids."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from fewhop.core.errors import FewhopError, quoted
from fewhop.core.jit import Array
from fewhop.core.schema import lists
from fewhop.core.schema.columns import Column
from fewhop.core.schema.numbers import LARGEST
from fewhop.training.data.columns.reader import Encoded
from fewhop.training.data.sources.files import is_path, translated
from fewhop.training.data.sources.files.text import read_text
from fewhop.training.data.sources.reading import Reading
from fewhop.training.data.sources.table import SPACES

NAME = "features"


def open_matrix(source: Any) -> Array | None:
    """Return the matrix that `source` is or names, or None if it is something else."""
    if is_path(source) and Path(source).suffix.lower() == ".npy":
        try:
            with translated(str(source)):
                source = np.load(Path(source).expanduser(), allow_pickle=False)
        except ValueError as error:
            raise FewhopError(f"{source} is no .npy file of numbers.") from error
    if not isinstance(source, np.ndarray):
        return None
    if source.dtype.kind not in "biuf" or source.ndim not in (1, 2):
        raise FewhopError(
            f"The features must be a matrix of numbers, not {source.dtype}{source.shape}."
        )
    return source[:, None] if source.ndim == 1 else source


def matrix_features(matrix: Array, name: str, ids: list[str] | None) -> tuple[list[str], Encoded]:
    """Return the id of each row of a matrix, and the matrix as one column of vectors.

    A matrix has no ids, so its rows are those of the node table, `ids`, or else are numbered.
    """
    numbers = list(map(str, range(len(matrix))))
    if ids is None or (len(ids) < len(numbers) and set(ids) <= set(numbers)):
        ids = numbers
    elif len(ids) != len(matrix):
        raise FewhopError(
            f"{name} has {len(matrix):,} rows, but the node table has {len(ids):,} nodes. "
            "Give one row for each, in that table's order."
        )
    elif ids != numbers and set(ids) == set(numbers):
        raise FewhopError(
            f"The first row of {name} could be for the node {quoted(ids[0])}, which the node table "
            "has first, or for the node 0. Sort both by id, or save the features with their ids."
        )
    if len(beyond := np.argwhere(np.abs(matrix) > np.float64(LARGEST))):
        raise FewhopError(f"{name}: a feature of {quoted(ids[beyond[0, 0]])} is beyond ±3.4e38.")
    return ids, Encoded(
        [Column.part(NAME, "vector", index) for index in range(matrix.shape[1])], matrix
    )


def mapped_features(source: Any, reading: Reading) -> tuple[list[str], Encoded] | None:
    """Return the ids and their features, if `source` is such a JSON file."""
    if not is_path(source) or ".json" not in map(str.lower, Path(source).suffixes):
        return None
    if not Path(source).expanduser().is_file():  # parts, which are tables
        return None
    try:
        with translated(str(source)):
            pairs = json.loads(
                read_text(Path(source).expanduser(), reading), object_pairs_hook=tuple
            )
    except (ValueError, RecursionError):
        return None  # perhaps JSON Lines, whose reader names the fault if it is not
    if not isinstance(pairs, tuple) or not any(isinstance(items, list) for _, items in pairs):
        return None
    found: dict[str, list[Any]] = {}
    for written, items in pairs:
        if items is None:
            continue
        if not isinstance(items, list) or {list, tuple} & set(map(type, items)):
            raise FewhopError(f"{source}: {quoted(written)} must have a list of feature ids.")
        if found.setdefault(written.strip(SPACES), items) != items:
            raise FewhopError(f"{source}: the id {quoted(written)} has two different lists.")
    ids, values = list(found), list(found.values())
    if _are_vectors(values, reading):
        if len(set(map(len, values))) > 1 or not lists.all_numbers(values):
            raise FewhopError(f"{source}: its lists are no feature ids, nor numbers of one length.")
        return ids, matrix_features(np.array(values, float), str(source), None)[1]
    columns, flags, lost = lists.encode_sets(NAME, values, np.ones(len(ids), int))
    if lost:
        reading.warn(f"{source}: only the {len(columns):,} commonest feature ids are kept.")
    return ids, Encoded(columns, flags)


def _are_vectors(values: list[list[Any]], reading: Reading) -> bool:
    if known := reading.fields.get(NAME):
        return known.first.kind == "vector"
    if any(float in map(type, items) for items in values):
        return True
    even = len(set(map(len, values))) == 1
    return even and lists.all_numbers(values) and not lists.all_distinct_integers(values)
