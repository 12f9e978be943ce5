"""Requests that work on the graph being served, for OpenAPI's examples and for the demo."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from fewhop.core.graph.layouts import CsrView, TableView
from fewhop.core.graph.view import GraphView
from fewhop.core.schema.times import ALWAYS, NEVER, format_time, now

Body: TypeAlias = dict[str, Any]
Tour: TypeAlias = dict[str, tuple[str, Body]]
"""Each request has a title, a path and a body. They are to be sent in this order."""
PREDICT, COMPARE, CHANGE = "/v1/predict", "/v1/compare", "/v1/graph/changes"
_COLUMNS, _DRAWS, _ITEMS = 6, 32, 3


@dataclass(frozen=True, kw_only=True)
class ExampleRequests:
    """Bodies for each route, by their titles."""

    predictions: dict[str, Body]
    changes: dict[str, Body]
    stored_ids: list[str]
    assumptions: dict[str, Body]
    """Options for a request about `stored_ids`, for a protocol that takes nothing but ids."""
    tour: Tour
    choice: Body = field(default_factory=dict)
    """What a request needs in order to choose the task, if the graph has several."""


def example_requests(view: GraphView, task: str | None = None) -> ExampleRequests:
    """Return examples that name nodes or rows which `view` has, by default for its first task."""
    if isinstance(view, CsrView):
        return _on_nodes(view)
    return _on_rows(view.for_task(task or next(iter(view.schema.tasks))).as_layout(TableView))


def _on_nodes(view: CsrView) -> ExampleRequests:
    """They use a new node with some features of a stored one, joined to it and to a neighbour."""
    features, rows = {}, view.all_seeds(ALWAYS).nodes[:1].tolist()
    if rows:
        features = dict(list(view.features(rows[0]).items())[:_COLUMNS])
        rows += view.neighbors(rows[0])[:1].tolist()
    ids = list(map(view.id, rows))
    node = {"id": "new-node", "features": features}
    inline = {"nodes": [node | {"neighbors": ids}]}
    change = {"upsert_nodes": [node], "add_edges": [[node["id"], other] for other in ids]}
    return ExampleRequests(
        predictions={
            "Stored nodes": {"nodes": ids, "top_k": 3},
            "A node that is not stored": inline,
            "As if a change had been made": {"nodes": ids, "assume": change},
        },
        changes={"Add a node": change},
        stored_ids=ids,
        assumptions={},
        tour={
            "A stored node": (PREDICT, {"nodes": ids[:1]}),
            "A node that was never stored": (PREDICT, inline),
            "Teacher and student side by side": (COMPARE, {"nodes": ids}),
            "Store that node": (CHANGE, change),
        },
    )


def _on_rows(view: TableView) -> ExampleRequests:
    """They ask about a stored row as of the newest one, and assume its latest event again."""
    at = format_time(now() if view.newest == ALWAYS else view.newest)
    ids, rows = _repeated_event(view, at)
    choice = {"task": view.schema.task().name} if len(view.schema.whole.tasks) > 1 else {}
    stored, change = {**choice, "nodes": ids, "at": at}, {"upsert_rows": rows}
    undoing = {"remove_rows": rows, "correct": True}
    assuming, explained = stored | {"assume": change}, stored | {"explain": True}
    predictions: dict[str, Body] = {
        "A row, as of a time": stored,
        "With a row that is not stored": assuming,
    }
    if view.schema.task().kind == "ranking":
        items = view.sample(_ITEMS, np.random.default_rng(0), view.schema.item_table().name)
        predictions["With the reasons for each item"] = explained | {"top_k": _ITEMS}
        predictions["Among given items"] = stored | {"candidates": items}
        predictions["Without some items"] = stored | {"exclude": items}
    else:
        predictions["With the rows that weighed most"] = explained
    return ExampleRequests(
        predictions=predictions,
        changes={"Add a row": change, "Take that row back, as a mistake": undoing},
        stored_ids=ids,
        assumptions={"With a row that is not stored": {**choice, "at": at, "assume": change}},
        choice=choice,
        tour={
            "A row, from what is known of it": (PREDICT, stored),
            "The same, with one more row that is not stored": (PREDICT, assuming),
            "Teacher and student side by side": (COMPARE, stored),
            "Store that row": (CHANGE, change),
            "Ask again, and for the rows that weighed most": (PREDICT, explained),
        },
    )


def _repeated_event(view: TableView, at: str) -> tuple[list[str], dict[str, list[Body]]]:
    """Find a row that another links to, and date a copy of that other one `at`.

    Returns the first row's id in a list, and the copy under the name of its table.
    """
    entity_table, tables = view.schema.entity_table(), list(view.schema.tables)
    ids = view.sample(_DRAWS, np.random.default_rng(0))
    # The tables that a graph lists last are usually those whose rows wait for an answer.
    links = view.schema.links_into(entity_table.name)
    links.sort(key=lambda link: -tables.index(link.child))
    everything = view.as_of(NEVER, with_expired=True)
    for link, row_id in product(links, ids):
        for event in everything.latest(entity_table.key(row_id), link, 1):
            cells = event.cells()
            if event.table.updated:  # The copy holds from its own time, and not the original's.
                del cells[event.table.updated]
            if event.table.id:
                cells[event.table.id] = "new-row"
            if event.table.time:
                cells[event.table.time] = at
            return [row_id], {link.child: [cells]}
    return ids[:1], {}
