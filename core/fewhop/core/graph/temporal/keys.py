"""Keys for the rows that have no id, which follow from their content alone. Stored formats depend
on them."""

import numpy as np
from xxhash import xxh3_64_intdigest

from fewhop.core.graph.temporal.segments import EXAMPLE, KEY, LINKS, SPLIT, TABLE, TIME, find
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.jit import Array, inlined, kernel
from fewhop.core.schema.columns import FeatureSchema
from fewhop.core.schema.tables import TableSchema
from fewhop.core.schema.task import Split
from fewhop.core.schema.times import ALWAYS, NEVER


def key_log_rows(
    table: TableSchema, features: FeatureSchema, rows: Array, values: Array, stack: Array
) -> None:
    """Fill in KEY, for all `rows` but the last. Copies of one row get the keys that follow its own,
    after those that `stack` has."""
    bits = (values + np.float32(0)).view(np.int32).astype(np.int64)  # -0 becomes 0
    known, salts = values == values, []
    for at, column in enumerate(features.columns):
        salts.append(_hash(column.name))
        if column.kind == "category":  # whose code depends on what came first
            codes = values[:, at].tolist()
            hashes = {
                code: _hash(column.categories[int(code)]) for code in set(codes) if code == code
            }
            bits[:, at] = [hashes.get(code, 0) for code in codes]
        elif column.kind == "set":  # and so does whether a member has a column yet
            known[:, at] = values[:, at] == 1
    _key_contents(rows, table.salt >> 1, len(table.links), np.array(salts, np.int64), bits, known)
    _number_copies(stack, rows, rows[:-1, KEY].argsort())


def place_labels(schema: StoredSchema, rows: Array, known: Array | None) -> None:
    """Fill in the KEY, TABLE and TIME of labels that have their link, EXAMPLE and SPLIT.

    A label is an input only after its example's time, so no example sees its own. Without times,
    validation and test labels are never inputs, and encoders pass over a row's own.
    """
    rows[:, TABLE], rows[:, TIME] = schema.label_table, rows[:, EXAMPLE]
    nothing = np.empty((len(rows), 0), np.int64)
    _key_contents(rows, schema.tables[-1].salt >> 1, 1, nothing[0], nothing, nothing == 0)
    labels = rows[:-1]
    if schema.timed:
        times = labels[:, EXAMPLE] + (schema.task.known_after or 0) if known is None else known
        labels[:, TIME] = np.maximum(times, labels[:, EXAMPLE] + 1)
    else:
        labels[:, TIME] = np.where(
            np.isin(labels[:, SPLIT], (Split.VALID, Split.TEST)), NEVER, ALWAYS
        )


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode()) >> 1


@inlined
def _mixed(first: np.uint64, second: int) -> np.uint64:
    """SplitMix64's finaliser, of their sum."""
    bits = first + np.uint64(second) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _key_contents(
    rows: Array, salt: int, links: int, salts: Array, bits: Array, known: Array
) -> None:
    for at in range(len(rows) - 1):
        key = _mixed(np.uint64(salt), rows[at, TIME])
        for slot in range(links):
            key = _mixed(key, rows[at, LINKS + slot])
        for column in range(len(salts)):  # a sum, so their order does not matter
            if known[at, column]:
                key += _mixed(np.uint64(salts[column]), bits[at, column])
        rows[at, KEY] = np.int64(_mixed(key, 0) >> np.uint64(2)) + 1


@kernel
def _number_copies(stack: Array, rows: Array, order: Array) -> None:
    before, copies = 0, 0
    for at in order:
        key = rows[at, KEY]
        if key != before:
            copies, step = 0, 1  # those that there are have no gaps, so their count is searched for
            while step:
                found = find(stack, key + copies + step - 1) >= 0
                copies, step = (copies + step, 2 * step) if found else (copies, step // 2)
        rows[at, KEY], before, copies = key + copies, key, copies + 1
