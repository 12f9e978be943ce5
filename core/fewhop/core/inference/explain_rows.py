"""What stands behind a prediction on linked tables: the past rows and the peers that weighed most.

Each candidate is taken away in turn, and the example scored again. So it holds for any model.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fewhop.core.graph.columns.times import ALWAYS, NEVER, format_time
from fewhop.core.graph.linked.segments import LINKS, TABLE, TIME
from fewhop.core.graph.linked.tables import Tables, retractions
from fewhop.core.graph.view import View
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.messages import Explanation, PastRow
from fewhop.core.inference.model import Model

SHOWN, ROWS, PEERS = 10, 4, 12
"""How many are named, and how many of each relation's latest rows and of the peers are tried."""
_LINKED_ROWS, _LABELS = 16, 64


def explain_rows(
    model: Model, decision: Decision, view: View, seed: tuple[int, int]
) -> Explanation:
    tables, seeds = view.tables, np.array([seed])
    assert tables
    scores = model.score(view, seeds)[0]
    towards = np.array(decision.knots) if decision.knots else decision.chosen(scores)[0]
    effects: list[tuple[float, int, bool, list[int]]] = []
    for handle, direct, labels in _candidates(tables, *seed):
        without = tables.patched(retractions(tables.taken(np.array([handle, *labels]))))
        other = model.score(replace(view, tables=without), seeds)[0]
        if effect := float((scores - other)[0] @ towards):
            effects.append((effect, handle, direct, labels))
    effects.sort(key=lambda each: -abs(each[0]))
    total = sum(abs(each[0]) for each in effects)
    return Explanation({}, [_described(tables, seed[1], total, *each) for each in effects[:SHOWN]])


def _candidates(tables: Tables, key: int, at: int) -> Iterator[tuple[int, bool, list[int]]]:
    """A handle, whether a link joins it to the row asked about, and for a peer its labels."""
    schema, peers = tables.schema, dict[int, None]()
    labels, subject = len(schema.relations) - 1, schema.subject

    def children(parent: int, relation: int, most: int = _LINKED_ROWS) -> list[int]:
        own_label = (parent, relation) == (key, labels) and not schema.timed
        return [] if own_label else tables.children(parent, relation, at, most).tolist()

    def link(handle: int, relation: int | None) -> int:
        """With no relation, the row's own key."""
        return tables.cell(
            handle, 0 if relation is None else LINKS + schema.relations[relation].slot
        )

    own = [handle for handle in tables.find([key]).tolist() if tables.cell(handle, TIME) <= at]
    direct: dict[int, None] = {}
    for back in (None, *schema.into(subject)):
        rows = own if back is None else children(key, back)
        direct |= dict.fromkeys(rows[:ROWS] if back is not None else ())
        for out in schema.out_of(subject if back is None else schema.relations[back].child):
            for parent in list(dict.fromkeys(link(row, out) for row in rows if out != back))[:ROWS]:
                if parent and schema.relations[out].parent == subject:
                    peers[parent] = None
                peers |= dict.fromkeys(link(row, back) for row in children(parent, out) if parent)
    yield from ((handle, True, []) for handle in direct)
    others = [peer for peer in peers if peer not in (0, key)][:PEERS]
    for peer, handle in zip(others, tables.find(others).tolist(), strict=True):
        yield handle, False, children(peer, labels, _LABELS)


def _described(
    tables: Tables,
    at: int,
    total: float,
    effect: float,
    handle: int,
    direct: bool,
    labels: list[int],
) -> PastRow:
    schema, time = tables.schema, tables.cell(handle, TIME)
    table, values = schema.tables[tables.cell(handle, TABLE)], tables.decode(handle)
    row_id = values[table.id] if table.id else ""
    labelled = [handle] if table is schema.tables[-1] else labels[:1]
    label = next((tables.decode(each)[schema.task.label] for each in labelled), None)
    when = None if time in (ALWAYS, NEVER) or time > at else format_time(time)
    return PastRow(
        row_id,
        abs(effect) / total,
        direct,
        label,
        table.name,
        when,
        values if time <= at else {},
        effect,
    )
