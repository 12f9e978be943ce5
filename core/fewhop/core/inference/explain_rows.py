"""What stands behind a prediction on linked tables: features, past rows and peers.

Each row that is a candidate is taken away in turn, and the example scored again. So that part holds
for any model, whether or not it reads named features.
"""

from dataclasses import dataclass, field

from fewhop.core.graph.layouts import LabelRow, Row, TableView
from fewhop.core.inference.decision import Decision
from fewhop.core.inference.explain_features import explain_features
from fewhop.core.inference.messages import Explanation, PastRow
from fewhop.core.inference.model import Model
from fewhop.core.inference.peers import paths_to_peers
from fewhop.core.schema.records import written_time

SHOWN = 10
"""An explanation names up to this many rows."""
TRIED_ROWS, TRIED_PEERS = 4, 12
"""This many of the latest rows of each link are tried, and this many peers."""
_PEER_LABELS = 64


@dataclass(frozen=True)
class _Candidate:
    """A row whose effect is measured."""

    row: Row
    direct: bool
    """Whether it links to the row that was asked about. Otherwise it is a peer."""
    labels: list[LabelRow] = field(default_factory=list)
    """A peer's labels, the latest first, which are taken away with it."""


def explain_row(
    model: Model, decision: Decision, view: TableView, node: int, at: int
) -> Explanation:
    """Explain what `model` predicts for a row of the entity table, as of a time."""
    seeds = view.seeds([node], at)
    (inputs,) = model.encoder.encode(view, seeds, model.scaling)
    scores = model.runtime.run(inputs)
    effects: list[tuple[float, _Candidate]] = []
    for candidate in _candidates(view, node, at):
        without, _ = model.score(view.without([candidate.row, *candidate.labels]), seeds)
        if effect := float(decision.effects(scores, without)[0]):
            effects.append((effect, candidate))
    effects.sort(key=lambda each: -abs(each[0]))
    total = sum(abs(effect) for effect, _ in effects)
    rows = [
        _described(candidate, at, effect=effect, weight=abs(effect) / total)
        for effect, candidate in effects[:SHOWN]
    ]
    features = explain_features(model, decision, inputs)
    return Explanation(attention={}, neighbors=rows, features=features)


def _candidates(view: TableView, node: int, at: int) -> list[_Candidate]:
    """Return the latest rows that link to the node, and then its first few peers."""
    schema, past = view.schema, view.as_of(at)
    links = schema.links_into(schema.task().table)
    if schema.task().timed:  # Without times, no model reads a row's own label.
        links.append(schema.label_link())
    found = {
        row.node: _Candidate(row, direct=True)
        for link in links
        for row in past.latest(node, link, TRIED_ROWS)
    }
    reached = dict.fromkeys(path.peer for path in paths_to_peers(view, node, at))
    peers = [peer for peer in reached if peer is not None and peer != node]
    for peer in peers[:TRIED_PEERS]:
        if (row := view.row_of(peer, at)) is not None:
            labels = past.labels(peer, _PEER_LABELS)
            found[peer] = _Candidate(row, direct=peer in found, labels=labels)
    return list(found.values())


def _described(candidate: _Candidate, at: int, *, effect: float, weight: float) -> PastRow:
    """Describe a row as a reply has it. One that was not known by then shows only its id."""
    row, is_known = candidate.row, candidate.row.is_known(at)
    labels = [row] if isinstance(row, LabelRow) else candidate.labels
    return PastRow(
        id=row.id,
        weight=weight,
        direct=candidate.direct,
        label=labels[0].label if labels else None,
        table=row.table.name,
        time=written_time(row.time) if is_known else None,
        values=row.cells() if is_known else {},
        effect=effect,
    )
