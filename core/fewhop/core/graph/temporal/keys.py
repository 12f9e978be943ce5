"""Keys for the rows that have no id, which are hashes of their content.

Stored formats depend on them. In this module, `rows` has the spare last line that `Rows` explains.
"""

import math

import numpy as np
from xxhash import xxh3_64_intdigest

from fewhop.core.graph.temporal.ordering import stable_order
from fewhop.core.graph.temporal.packed import KEY, LINKS, NO_KEY, TIME
from fewhop.core.graph.temporal.stack import NO_HANDLE, find_stored
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.jit import Array, frozen, inlined, kernel
from fewhop.core.schema.columns import Column, FeatureSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.times import ALWAYS


def key_log_rows(
    table: TableSchema, features: FeatureSchema, rows: Array, values: Array, stack: Array
) -> None:
    """Fill in the KEY of rows of a log, from their times, links and `values` [rows, columns].

    A log may hold one row several times. Its copies get the keys that follow its own, after those
    that `stack` has already.
    """
    hash_log_rows(table, features, rows, values)
    _number_copies(stack, rows, stable_order(rows[:-1, KEY]))


def hash_log_rows(table: TableSchema, features: FeatureSchema, rows: Array, values: Array) -> None:
    """Do as `key_log_rows` does, but give each row the key of its first copy."""
    values = values.astype(np.float32, copy=False)
    bits, counted = np.empty(values.shape, np.int64), np.empty(values.shape, bool)
    _read_bits(frozen(values), bits, counted)
    for position, column in enumerate(features.columns):
        if (column.group or column.name) in table.added:
            counted[:, position] = False
        elif column.kind == "category":  # Its code depends on which came first, so its text counts.
            bits[:, position] = _category_hashes(column, values[:, position])
        elif column.kind == "set":  # A member that a row lacks may or may not have a column yet.
            counted[:, position] = values[:, position] == 1
    salts = np.array([_hash(column.name) for column in features.columns], np.int64)
    num_links = sum(column not in table.added for column in table.links)  # Added ones come last.
    _hash_contents(rows, table.salt >> 1, num_links, salts, bits, counted)


def key_labels(schema: StoredSchema, rows: Array) -> None:
    """Fill in the KEY of labels, from their link and their TIME, which is still their example's.

    So an example has one label, and another for the same row and time takes its place.
    """
    no_salts, no_bits = np.empty(0, np.int64), np.empty((len(rows), 0), np.int64)
    salt, num_links = schema.labels.salt >> 1, len(schema.labels.links)
    _hash_contents(rows, salt, num_links, no_salts, no_bits, no_bits.astype(bool))


def _category_hashes(column: Column, codes: Array) -> Array | list[int]:
    """Return the hash of the category that each of `codes` stands for, or 0 for NaN."""
    categories = column.categories
    if len(codes) <= len(categories):
        return [0 if math.isnan(code) else _hash(categories[int(code)]) for code in codes.tolist()]
    hashes = np.array([*map(_hash, categories), 0], np.int64)
    return hashes.take(np.where(np.isnan(codes), -1, codes).astype(np.int64))


def _hash(text: str) -> int:
    """Return a hash of 63 bits, which fits an int64."""
    return xxh3_64_intdigest(text.encode()) >> 1


@inlined
def _mixed(first: np.uint64, second: int) -> np.uint64:
    """Return the output of SplitMix64 for the state `first + second`."""
    bits = first + np.uint64(second) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _read_bits(values: Array, bits: Array, counted: Array) -> None:
    """Write the bits of each of `values` as a signed integer, and whether it is not missing."""
    for position in range(len(values)):
        for column in range(values.shape[1]):
            value = np.float32(values[position, column] + np.float32(0))  # This turns -0 into 0.
            bits[position, column] = value.view(np.int32)
            counted[position, column] = not np.isnan(value)


@kernel
def _hash_contents(
    rows: Array, table_salt: int, num_links: int, column_salts: Array, bits: Array, counted: Array
) -> None:
    """Set each KEY to a hash of the row's time, its links, and its `bits` that are `counted`."""
    for position in range(len(rows) - 1):
        key = _mixed(np.uint64(table_salt), rows[position, TIME])
        for slot in range(num_links):
            key = _mixed(key, rows[position, LINKS + slot])
        for column in range(len(column_salts)):  # This is a sum, so their order does not matter.
            if counted[position, column]:
                key += _mixed(np.uint64(column_salts[column]), bits[position, column])
        rows[position, KEY] = np.int64(_mixed(key, 0) >> np.uint64(2)) + 1  # from 1 to MAX_KEY


@kernel
def count_copies(stack: Array, key: int) -> int:
    """Count the stored copies of a log's row, ended or not. `key` is that of the first."""
    # Their keys have no gaps, so a galloping search counts them.
    copies, step = 0, 1
    while step:
        if find_stored(stack, key + copies + step - 1, ALWAYS) != NO_HANDLE:
            copies, step = copies + step, 2 * step
        else:
            step //= 2
    return copies


@kernel
def _number_copies(stack: Array, rows: Array, order: Array) -> None:
    """Add to each KEY how many copies of the row came before it. `order` sorts the keys."""
    previous_key, copies = NO_KEY, 0
    for position in order:
        key = rows[position, KEY]
        if key != previous_key:
            copies = count_copies(stack, key)
        rows[position, KEY] = key + copies
        previous_key, copies = key, copies + 1
