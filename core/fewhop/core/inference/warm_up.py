"""Does ahead of requests what no caller should wait for: compiling kernels and building indexes."""

import numpy as np

from fewhop.core.graph.layouts import CsrView, TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import InlineNode, PredictRequest
from fewhop.core.inference.scorer import Scorer
from fewhop.core.inference.tasks import decision_of
from fewhop.core.schema.change import Change, Upsert

_NEW_ID = "warm-up"
_ANY_CELL = "2020-01-01T00:00:00Z"
"""This text is valid both as an id and as a time."""
_DRAWS = 32
_LAZY_ROWS = 2_000
"""A segment of up to so many rows is indexed by the first request that reads it. Most are merged
away before any does, so a writer would pay for nothing."""


def build_indexes(scorer: Scorer, view: GraphView, before: GraphView | None = None) -> None:
    """Build the indexes that a release's models need on a view, unless that is little work.

    `before` is a view that has them, and from which one change led to this one.
    """
    # Under another schema, a column may have another place, and so need every segment indexed anew.
    same_schema = before is not None and view.schema is before.schema
    if isinstance(view, TableView) and not (same_schema and view.new_segment_rows <= _LAZY_ROWS):
        for model in scorer.models.values():
            model.prepare(scorer.view_of(view))


def warm_up(scorer: Scorer, view: GraphView) -> None:
    """Apply a change, and have each model explain a prediction. Nothing is written."""
    if isinstance(view, CsrView):
        _on_nodes(scorer, view)
    else:
        _on_rows(scorer, view.as_layout(TableView))
    if scorer.manifest.ranking:
        return
    # The classes of many nodes are ranked by a kernel, which those few have not needed.
    scores = np.full((1, scorer.manifest.outputs), 1 / scorer.manifest.outputs, np.float32)
    for name in scorer.models:
        decision_of(scorer.manifest, name).predictions([None], scores, 1, name)


def _on_nodes(scorer: Scorer, view: CsrView) -> None:
    drawn = view.sample(_DRAWS, np.random.default_rng(0))
    quiet = sorted(drawn, key=lambda each: view.describe(each, slice(0, 0)).degree)[:1]
    new_node = Upsert(id=_NEW_ID)
    view.apply(Change(upsert_nodes=[new_node], remove_nodes=quiet)).node(_NEW_ID)
    texts = {field.name: _NEW_ID for field in view.feature_schema.text_fields}
    linked = PredictRequest(
        nodes=[*quiet, InlineNode(features=texts, neighbors=quiet)], explain=True
    )
    # A deep teacher may read the whole graph for any stored node, so it gets a pair apart.
    apart = PredictRequest(
        nodes=[InlineNode(neighbors=[_NEW_ID])],
        assume=Change(upsert_nodes=[new_node]),
        explain=True,
    )
    for name, model in scorer.models.items():
        scorer.predict(view, linked if model.encoder.bounded else apart, name)
        scorer.predict(view, PredictRequest(nodes=[InlineNode()]), name)


def _on_rows(scorer: Scorer, view: TableView) -> None:
    ids = view.sample(1, np.random.default_rng(0))
    rows = {}
    for table in view.schema.tables.values():
        columns = filter(None, (table.id, table.time, *table.links))
        rows[table.name] = [dict.fromkeys(columns, _ANY_CELL)]
    changed = view.apply(Change(upsert_rows=rows, remove_rows={view.schema.task().table: ids}))
    changed.new_row_times(view)
    for name in scorer.models:
        scorer.predict(view, PredictRequest(nodes=[*ids], explain=True), name)
        if scorer.manifest.ranking:  # That row may have had no candidates, and so no pair to score.
            made_up = PredictRequest(nodes=[_ANY_CELL], candidates=[_ANY_CELL], skip_unknown=True)
            scorer.predict(changed, made_up, name)
