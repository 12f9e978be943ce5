"""Chooses what a snapshot keeps of the rows: all but the unneeded placeholders and the expired."""

import numpy as np

from fewhop.core.graph.temporal.newest import Lifetimes, retention_time
from fewhop.core.graph.temporal.packed import END, KEY, LINKS, TABLE, TIME, UNTIL, Rows
from fewhop.core.graph.temporal.stack import seek
from fewhop.core.graph.temporal.stored_schema import StoredSchema
from fewhop.core.jit import Array, frozen, kernel
from fewhop.core.schema.times import ALWAYS, NEVER, now


def kept_rows(
    content: Rows, schema: StoredSchema, *, forget: bool
) -> tuple[list[Rows], StoredSchema]:
    """Return the parts of a snapshot of settled rows that have no retractions, and its schema.

    With `forget`, it lacks the versions that are older than their table's `keep`.
    """
    rows = content.rows[:-1]
    is_dropped = rows[:, TIME] == NEVER
    if not schema.timed:  # There a label has that time if it is held out.
        is_dropped &= ~schema.holds_labels[rows[:, TABLE]]
    if forget and any(table.keep is not None for table in schema.tables):
        is_expired, moment = _expired(content, schema)
        if is_expired.any():
            is_dropped |= is_expired
            forgotten = moment if schema.forgotten is None else max(moment, schema.forgotten)
            schema = schema.replaced(forgotten=forgotten)
    kept = content.taken(np.flatnonzero(~is_dropped))

    # A dropped version stays as a placeholder if it ends one that is kept.
    dropped = np.flatnonzero(is_dropped)
    keys = rows[dropped, KEY]
    kept_before = dropped - np.arange(len(dropped))
    ends_another = (kept_before > 0) & (kept.rows[kept_before - 1, KEY] == keys)
    ending = content.taken(dropped[ends_another]).placeholders(keep_spans=True)

    # Of a row that is dropped whole, the id stays for as long as a row that is kept links to it.
    gone = dropped[~ends_another & (content.rows[dropped + 1, KEY] != keys)]
    is_linked = np.zeros(len(gone), bool)
    gone_keys = frozen(np.append(rows[gone, KEY], END)[:, None])
    _mark_linked(kept.rows, schema.first_relations, gone_keys, is_linked)
    return [kept, ending, content.taken(gone[is_linked]).placeholders()], schema


def _expired(content: Rows, schema: StoredSchema) -> tuple[Array, int]:
    """Find the versions whose time, or whose end, is further back than their table's `keep`.

    Returns a mask of them, and the time from which `keep` was counted back.
    """
    times, tables = content.rows[:-1, TIME], content.rows[:-1, TABLE]
    ends = content.spans[:, UNTIL] if len(content.spans) else np.full(len(times), END)
    stands = (ends == END) & (times != NEVER)
    is_dated = stands & (times != ALWAYS) & ~schema.holds_labels[tables]
    keeps = np.array([NEVER if table.keep is None else table.keep for table in schema.tables])
    has_keep = (keeps != NEVER)[tables]
    at_stake = has_keep & stands
    lifetimes = Lifetimes(starts=times[at_stake], ends=times[at_stake] + keeps[tables[at_stake]])
    moment = retention_time(times[is_dated], lifetimes, clock=now(), keep=int(keeps.min()))
    # A label that was taken away ends at ALWAYS, and earlier examples still read it.
    last_read = np.where(ends == ALWAYS, times, np.minimum(times, ends))
    is_expired = has_keep & (times != NEVER)
    is_expired[is_expired] = last_read[is_expired] + keeps[tables[is_expired]] < moment
    return is_expired, moment


@kernel
def _mark_linked(rows: Array, first_relations: Array, keys: Array, is_linked: Array) -> None:
    """Mark each of `keys` [keys + 1, 1] that one of `rows` links to. They ascend up to END."""
    for row in rows[:-1]:
        for slot in range(first_relations[row[TABLE] + 1] - first_relations[row[TABLE]]):
            index = seek(keys, row[LINKS + slot])
            if keys[index, KEY] == row[LINKS + slot]:
                is_linked[index] = True
