"""OpenAPI for the routes that read their own body, with examples that work on the graph served."""

from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from fewhop.core.graph.change import Change
from fewhop.core.graph.view import View
from fewhop.core.messages import PredictRequest

_REFERENCE = "#/components/schemas/{model}"
_EXAMPLE_COLUMNS = 6


def example_node(view: View) -> dict[str, Any]:
    """An inline node with some features of a stored one, and an edge to it and to a neighbour."""
    features, rows = {}, view.live_rows()[:1].tolist()
    if rows:
        known = view.schema.decode(view.record(rows[0])[0])
        features = dict(list(known.items())[:_EXAMPLE_COLUMNS])
        rows += view.neighbors(rows[0])[:1].tolist()
    return {"id": "new-node", "features": features, "neighbors": list(map(view.id, rows))}


def predict_body(view: View) -> dict[str, Any]:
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


def change_body(view: View) -> dict[str, Any]:
    key = {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "A change that is sent again with its key gets its first answer.",
        "schema": {"type": "string"},
    }
    return _body(Change, {"Add a node": example_change(example_node(view))}) | {"parameters": [key]}


def model_name(names: Iterable[str]) -> dict[str, Any]:
    schema = {"type": "string", "enum": list(names)}
    return {"parameters": [{"name": "name", "in": "path", "required": True, "schema": schema}]}


def add_request_schemas(app: FastAPI) -> None:
    """Call after the last route is added. FastAPI serves the document that it made here."""
    kinds = PredictRequest, Change
    _, found = models_json_schema([(kind, "validation") for kind in kinds], ref_template=_REFERENCE)
    app.openapi()["components"]["schemas"] |= found["$defs"]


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
