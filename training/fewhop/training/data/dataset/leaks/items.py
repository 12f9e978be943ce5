"""Finds the links from a ranking's rows to items that were set later, as `last_product` is."""

from collections.abc import Iterator

import numpy as np

from fewhop.core.errors import quoted
from fewhop.core.graph.data import NO_ROW, find_keys
from fewhop.core.graph.snapshot import Snapshot
from fewhop.core.jit import Array
from fewhop.core.schema.times import now
from fewhop.training.data.dataset.leaks.leak import Leak
from fewhop.training.data.dataset.leaks.reach import Reach, Reader
from fewhop.training.data.dataset.leaks.sample import FEWEST_ROWS
from fewhop.training.data.queries.expressions import Sandbox
from fewhop.training.data.queries.items import ItemHistory

_COMES_TRUE = 0.95
"""A wish or a plan comes true now and then. A link that does so this often is a record."""


def foretelling_links(
    snapshot: Snapshot, reader: Reader, own: Reach, rows: Array
) -> Iterator[Leak]:
    """Yield a leak for each link to an item that its row has not had yet, and all but always will.

    `own` is the reach of the examples' own rows, which lie at the positions `rows` in their table.
    """
    schema, items = snapshot.schema, snapshot.table(snapshot.schema.item_table().name)
    links = [
        each
        for each in schema.links_out_of(schema.task().table)
        if each.parent == items.schema.name
    ]
    if not links or not len(rows):
        return
    times = np.unique(np.append(reader.times, now()))
    with Sandbox() as sandbox:
        history = ItemHistory(snapshot, times, sandbox)
    then, end = times.searchsorted(reader.times), np.full(len(rows), len(times) - 1)
    for link in links:
        named = find_keys(items.keys, reader.parent_keys(own, link))
        is_new = (named != NO_ROW) & ~history.had(rows, named, then)
        promised = len(np.unique(rows[is_new]))
        kept = len(np.unique(rows[is_new & history.had(rows, named, end)]))
        if kept >= max(_COMES_TRUE * promised, FEWEST_ROWS):
            yield Leak(
                link.child,
                link.column,
                f"The link {quoted(link.column)} gives the label away: {promised:,} rows name an "
                f"item that they had not had yet, and {kept:,} of them have it later.",
                "Give the table's history with updated, or move the column from links to ignore",
            )
