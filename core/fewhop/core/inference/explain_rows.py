"""What stands behind a prediction on linked tables: the past rows and the peers that weighed most.

Each candidate is taken away in turn, and the example scored again. So it holds for any model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewhop.core.graph.temporal.segments import KEY, LINKS, TABLE, TIME
from fewhop.core.graph.temporal.tables import Tables, retractions
from fewhop.core.graph.temporal.timeline import is_known, latest_rows, written_time
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.messages import Explanation, PastRow
from fewhop.core.inference.model import Model
from fewhop.core.jit import Array

SHOWN, ROWS, PEERS = 10, 4, 12
"""How many are named, and how many of each relation's latest rows and of the peers are tried."""
_LINKED_ROWS, _LABELS = 16, 64


class _Candidate(NamedTuple):
    handle: int
    direct: bool
    """Whether it links to the row asked about. Otherwise it is a peer."""
    labels: list[int]
    """A peer's, the latest first, which are taken away with it."""


def explain_rows(
    model: Model, decision: Decision, view: GraphView, seed: tuple[int, int]
) -> Explanation:
    tables, seeds = view.tables, np.array([seed])
    assert tables
    scores = model.score(view, seeds)[0]
    effects: list[tuple[float, _Candidate]] = []
    for candidate in _Surroundings(tables, *seed).candidates():
        gone = tables.taken(np.array([candidate.handle, *candidate.labels]))
        without = model.score(replace(view, storage=tables.patched(retractions(gone))), seeds)[0]
        if effect := _effect(decision, scores, without):
            effects.append((effect, candidate))
    effects.sort(key=lambda each: -abs(each[0]))
    total = sum(abs(effect) for effect, _ in effects)
    return Explanation({}, [_described(tables, seed[1], total, *each) for each in effects[:SHOWN]])


def _effect(decision: Decision, scores: Array, without: Array) -> float:
    """On the answer's value, or on the score of its class. Where a row may have several labels,
    each class counts: for the answer if it was chosen, and against if not."""
    chosen = decision.chosen(scores)[0]
    if decision.knots:
        return float(chosen[0] - decision.chosen(without)[0, 0])
    return float((scores - without)[0] @ np.where(chosen, 1, -decision.multilabel))


class _Surroundings:
    """Of the row with `key`, at one time."""

    def __init__(self, tables: Tables, key: int, at: int) -> None:
        self._tables, self._schema, self._key, self._at = tables, tables.schema, key, at
        self._labels = len(tables.schema.relations) - 1

    def candidates(self) -> list[_Candidate]:
        tables, schema = self._tables, self._schema
        own = [
            each for each in tables.find([self._key]).tolist() if is_known(tables, each, self._at)
        ]
        direct, peers = [], self._peers(own, None)
        for back in schema.into(schema.entity_table):
            if back != self._labels or schema.timed:  # without times, no model reads its own label
                rows = self._children(self._key, back)
                direct += rows[:ROWS]
                peers += self._peers(rows, back)
        found = {handle: _Candidate(handle, True, []) for handle in direct}
        peers = [peer for peer in dict.fromkeys(peers) if peer not in (0, self._key)][:PEERS]
        for peer, handle in zip(peers, tables.find(peers).tolist(), strict=True):
            labels = self._children(peer, self._labels, _LABELS)
            found[handle] = _Candidate(handle, handle in found, labels)
        return list(found.values())

    def _peers(self, rows: list[int], back: int | None) -> list[int]:
        """The keys of the labelled table's rows that `rows` link to, or share a linked row with.
        `back` leads from such a row to that table, or is None where it is of that table."""
        schema, peers = self._schema, []
        for out in schema.out_of(
            schema.entity_table if back is None else schema.relations[back].child
        ):
            linked = dict.fromkeys(self._link(row, out) for row in rows if out != back)
            for parent in [key for key in linked if key][:ROWS]:
                if schema.relations[out].parent == schema.entity_table:
                    peers.append(parent)
                peers += (self._link(row, back) for row in self._children(parent, out))
        return peers

    def _children(self, parent: int, relation: int, most: int = _LINKED_ROWS) -> list[int]:
        return latest_rows(self._tables, parent, relation, self._at, most)[1]

    def _link(self, handle: int, relation: int | None) -> int:
        """With no relation, the row's own key."""
        column = KEY if relation is None else LINKS + self._schema.relations[relation].slot
        return self._tables.cell(handle, column)


def _described(
    tables: Tables, at: int, total: float, effect: float, candidate: _Candidate
) -> PastRow:
    schema, handle = tables.schema, candidate.handle
    number, values = tables.cell(handle, TABLE), tables.decode(handle)
    table, known = schema.tables[number], is_known(tables, handle, at)
    labelled = [handle] if number == schema.label_table else candidate.labels[:1]
    return PastRow(
        id=values[table.id] if table.id else "",
        weight=abs(effect) / total,
        direct=candidate.direct,
        label=next((tables.decode(each)[schema.task.label] for each in labelled), None),
        table=table.name,
        time=written_time(tables.cell(handle, TIME)) if known else None,
        values=values if known else {},
        effect=effect,
    )
