"""When servers held each version of a row, which is what an example may read.

A server reads a version from its SINCE. But until the version had arrived, the server went on
reading the one before it, or none. So for examples each span starts at the later of the two times,
and the span before it ends there.
"""

import numpy as np

from fewhop.core.graph.data import Seeds
from fewhop.core.graph.temporal.packed import ARRIVED, KEY, LINKS, SINCE, TABLE, TIME, UNTIL, Rows
from fewhop.core.jit import Array, frozen, kernel
from fewhop.core.schema.times import ALWAYS, SECOND

WAITING = 60 * SECOND
"""The event that a decision waits for is assumed in the request, and stored just after it. So an
example reads the rows of its very own time that link to its row, if they took less than this."""


def held_spans(content: Rows, seeds: Seeds, holds_labels: Array) -> Array | None:
    """Return the spans by which the examples `seeds` read settled rows with no retractions.

    Returns None if no row came late, so that they are the stored spans.
    """
    rows, spans = content.rows[:-1], content.spans
    if not len(spans):
        return None
    is_late = spans[:, ARRIVED] > np.maximum(spans[:, SINCE], rows[:, TIME])
    is_late[1:] |= (rows[1:, KEY] == rows[:-1, KEY]) & (spans[1:, ARRIVED] > spans[1:, SINCE])
    if not is_late.any():
        return None
    held = spans.copy()
    held[_waiting(rows, spans, seeds, holds_labels), ARRIVED] = ALWAYS
    _start_on_arrival(frozen(content.rows), held)
    return held


def _waiting(rows: Array, spans: Array, seeds: Seeds, holds_labels: Array) -> Array:
    """Return the positions of the rows that an example was waiting for."""
    assert seeds.times is not None
    times, arrived = rows[:, TIME], spans[:, ARRIVED]
    is_prompt = (times < arrived) & (arrived < times + WAITING) & ~holds_labels[rows[:, TABLE]]
    prompt = np.flatnonzero(is_prompt & np.isin(times, seeds.times))
    # A key is a hash, so mixed with a time it stands for the pair of them.
    pairs = rows[prompt, LINKS:] ^ times[prompt, None]
    return np.asarray(prompt[np.isin(pairs, seeds.nodes ^ seeds.times).any(axis=1)])


@kernel
def _start_on_arrival(rows: Array, held: Array) -> None:
    """Move each SINCE of `held` on to its ARRIVED, and the UNTIL of the version before with it."""
    for position in range(len(held) - 1, -1, -1):
        if rows[position, KEY] == rows[position + 1, KEY]:
            held[position, UNTIL] = held[position + 1, SINCE]
        start = max(held[position, SINCE], held[position, ARRIVED])
        held[position, SINCE] = min(start, held[position, UNTIL])
