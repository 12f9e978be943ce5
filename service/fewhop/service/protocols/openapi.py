"""OpenAPI for the routes that read their own body, with examples that work on the graph served."""

import json
from collections.abc import Iterable
from copy import deepcopy
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from pydantic.json_schema import models_json_schema

from fewhop.core.graph.temporal.tables import Tables
from fewhop.core.graph.view import GraphView
from fewhop.core.inference.messages import PredictRequest
from fewhop.core.schema.change import Change
from fewhop.core.schema.times import ALWAYS, format_time, now
from fewhop.service.http.admission import PROBES
from fewhop.service.http.direct import DirectRoute
from fewhop.service.protocols.kserve_messages import InferenceRequest

_REFERENCE = "#/components/schemas/{model}"
_EXAMPLE_COLUMNS, _EXAMPLE_DRAWS = 6, 32
_DEADLINE = {
    "name": "Deadline-Ms",
    "in": "header",
    "description": "Answer 503 rather than take longer than this.",
    "schema": {"type": "integer", "minimum": 0, "maximum": 999_999_999},
}


def example_node(view: GraphView) -> dict[str, Any]:
    """An inline node with some features of a stored one, and an edge to it and to a neighbour."""
    features, rows = {}, view.live_rows()[:1].tolist()
    if rows:
        known = view.features(rows[0])
        features = dict(list(known.items())[:_EXAMPLE_COLUMNS])
        rows += view.neighbors(rows[0])[:1].tolist()
    return {"id": "new-node", "features": features, "neighbors": list(map(view.id, rows))}


def example_question(tables: Tables) -> dict[str, Any]:
    """A request about a stored row, as of the newest one, that assumes its latest event again."""
    schema = tables.schema
    at = format_time(now() if tables.newest == ALWAYS else tables.newest)
    ids = tables.sample(schema.entity_table, _EXAMPLE_DRAWS, np.random.default_rng(0))
    # The tables that a graph lists last are usually those whose rows wait for an answer.
    relations = sorted(
        schema.into(schema.entity_table)[:-1], key=lambda r: -schema.relations[r].child
    )
    for relation, row_id in product(relations, ids):
        for handle in tables.children(
            schema.tables[schema.entity_table].key(row_id), relation, most=1
        ):
            table, row = schema.tables[schema.relations[relation].child], tables.decode(handle)
            row |= {name: new for name, new in ((table.id, "new-row"), (table.time, at)) if name}
            return {"nodes": [row_id], "at": at, "assume": {"upsert_rows": {table.name: [row]}}}
    return {"nodes": ids[:1], "at": at, "assume": {"upsert_rows": {}}}


def predict_body(view: GraphView) -> dict[str, Any]:
    if view.tables:
        whole = example_question(view.tables)
        stored = {"nodes": whole["nodes"], "at": whole["at"]}
        examples = {
            "A row, as of a time": stored,
            "With a row that is not stored": whole,
            "With the rows that weighed most": stored | {"explain": True},
        }
        return _body(PredictRequest, examples)
    node = example_node(view)
    return _body(
        PredictRequest,
        {
            "Stored nodes": {"nodes": node["neighbors"], "top_k": 3},
            "A node that is not stored": {"nodes": [node]},
            "As if a change had been made": {
                "nodes": node["neighbors"],
                "assume": example_change(node),
            },
        },
    )


def change_body(view: GraphView) -> dict[str, Any]:
    key = {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "A change that is sent again with its key gets its first answer. With no "
        "key, the same rows of a log get 409 for ten minutes.",
        "schema": {"type": "string"},
    }
    if view.tables:
        examples = {"Add a row": example_question(view.tables)["assume"]}
    else:
        examples = {"Add a node": example_change(example_node(view))}
    return _body(Change, examples) | {"parameters": [key]}


def inference_body(view: GraphView) -> dict[str, Any]:
    question = example_question(view.tables) if view.tables else None
    ids = question["nodes"] if question else example_node(view)["neighbors"]
    tensor = {"name": "node_ids", "shape": [len(ids)], "datatype": "BYTES", "data": ids}
    examples: dict[str, Any] = {"Stored nodes": {"inputs": [tensor]}}
    if question:
        parameters = {"at": question["at"], "assume": json.dumps(question["assume"])}
        examples["With a row that is not stored"] = {"inputs": [tensor], "parameters": parameters}
    body = _body(InferenceRequest, examples)
    return body | {"replies": {"application/octet-stream": {}}}


def in_path(name: str, choices: Iterable[str]) -> dict[str, Any]:
    schema = {"type": "string", "enum": list(choices)}
    return {"name": name, "in": "path", "required": True, "schema": schema}


def completed(
    document: dict[str, Any], routes: Iterable[DirectRoute], keyed: bool
) -> dict[str, Any]:
    """A copy of FastAPI's document, with what it cannot know, as that stands now."""
    document = deepcopy(document)
    paths, components = document["paths"], document["components"]
    components["schemas"] |= _request_schemas()
    for route in routes:
        if route.include_in_schema:
            operation, given = paths[route.path]["post"], route.documented()
            operation["requestBody"] = given["requestBody"]
            operation["parameters"] = [*given.get("parameters", ()), _DEADLINE]
            operation["responses"]["200"]["content"] |= given.get("replies", {})
    for operation in (each for methods in paths.values() for each in methods.values()):
        for status in operation["responses"].keys() - {"200"}:  # whatever the route itself gives
            (content,) = operation["responses"][status]["content"].values()
            operation["responses"][status]["content"] = {"application/json": content}
    if keyed:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path in paths.keys() - PROBES:
            for operation in paths[path].values():
                operation["security"] = [{"key": []}]
    return document


@cache
def _request_schemas() -> dict[str, Any]:
    kinds = PredictRequest, Change, InferenceRequest
    _, found = models_json_schema([(kind, "validation") for kind in kinds], ref_template=_REFERENCE)
    return dict(found["$defs"])


def example_change(node: dict[str, Any]) -> dict[str, Any]:
    return {
        "upsert_nodes": [{"id": node["id"], "features": node["features"]}],
        "add_edges": [[node["id"], other] for other in node["neighbors"]],
    }


def _body(kind: type, examples: dict[str, Any]) -> dict[str, Any]:
    content = {
        "schema": {"$ref": _REFERENCE.format(model=kind.__name__)},
        "examples": {title: {"value": value} for title, value in examples.items()},
    }
    return {"requestBody": {"required": True, "content": {"application/json": content}}}
